#include "support/catch.hpp"
#include "workload/lines.hpp"

namespace gemmtune::workload {
namespace {

using Rows = std::vector<std::pair<int64_t, Cells>>;

Rows rows_of(std::string_view text, char delimiter = ',', int64_t open_quote = 0) {
  Rows rows;
  const auto keep = [&](int64_t line, const Cells& cells) { rows.emplace_back(line, cells); };
  CHECK(for_each_row(text, delimiter, keep) == open_quote);
  return rows;
}

}  // namespace

TEST_CASE("a quoted cell holds delimiters, doubled quotes and line ends") {
  CHECK(rows_of(R"(a,"b,c","d ""e""","","""")") == Rows{{1, {"a", "b,c", "d \"e\"", "", "\""}}});
  CHECK(rows_of("\"a\r\n\r\n# b\",c\r\nd") == Rows{{1, {"a\n\n# b", "c"}}, {4, {"d"}}});
}

TEST_CASE("blanks around a cell are dropped, unless they are its delimiter") {
  CHECK(rows_of(" a ;\t\"b;c\" ; ", ';') == Rows{{1, {"a", "b;c", ""}}});
  CHECK(rows_of("\t \"a\" \t\tb", '\t') == Rows{{1, {"", "a", "", "b"}}});
}

TEST_CASE("a quote in the middle of a cell is an ordinary character") {
  CHECK(rows_of(R"(19" rack,"a "b" c",d)") == Rows{{1, {"19\" rack", "a \"b\" c", "d"}}});
}

TEST_CASE("comments and blank rows are left out, and rows keep the numbers of their lines") {
  CHECK(rows_of("# it's \"open\n#,m\r,,\n\n1,2\n") == Rows{{2, {"#", "m"}}, {5, {"1", "2"}}});
}

TEST_CASE("a quote that is never closed gives the line of its row") {
  CHECK(rows_of("a\nb,\"c\nd\n", ',', 2) == Rows{{1, {"a"}}});
}

}  // namespace gemmtune::workload
