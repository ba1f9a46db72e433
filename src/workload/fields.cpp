#include "workload/fields.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/numbers.hpp"
#include "model/call.hpp"
#include "model/fields.hpp"
#include "workload/lines.hpp"

namespace gemmtune::workload {
namespace {

constexpr int64_t max_whole = int64_t{1} << 53;

std::optional<double> parse_written_number(std::string_view argument, std::string_view given) {
  std::string text(trim(given));
  if (text.starts_with('+')) text.erase(0, 1);
  for (const char separator : {',', '.', ' ', '\'', '_'}) {
    const char decimal = separator == '.' ? ',' : separator == ',' ? '.' : '\0';
    const std::string whole = text.substr(0, decimal != 0 ? text.find(decimal) : text.find_first_of(".,"));
    if (!is_grouped(whole, separator)) continue;
    // 4,096 can only be a size, but 4,000 may be 4, and a point is what most programs write before decimals.
    const bool alone = whole == text && whole.size() < 8;
    if (alone && (separator == '.' || (separator == ',' && whole.ends_with("000")))) {
      throw StopImport(format("{} is \"{}\", where the '{}' may mark thousands or decimals; write it with digits only",
                              argument, text, separator));
    }
    std::erase(text, separator);
    break;
  }
  std::replace(text.begin(), text.end(), ',', '.');
  return try_parse_number<double>(text);
}

class Reader {
 public:
  explicit Reader(const Fields& fields) : fields_(fields) {}

  std::string_view text(std::string_view name) const { return trim(field(fields_, name)); }

  int64_t whole(std::string_view name, int64_t least, int64_t most, int64_t fallback) const {
    return text(name).empty() ? fallback : parse_whole(name, text(name), least, most);
  }

  int64_t size(std::string_view name) const {
    if (text(name).empty()) invalid("{} is missing", name);
    return parse_whole(name, text(name), 1, max_size);
  }

  template <class Enum>
  int32_t choice(std::string_view name, int32_t fallback = 0) const {
    return text(name).empty() ? fallback : static_cast<int32_t>(parse<Enum>(name, text(name)));
  }

  bool is_on(std::string_view name, bool fallback) const {
    if (text(name).empty()) return fallback;
    if (const auto value = try_parse_switch(text(name))) return *value;
    invalid("{} is \"{:.80}\", but must be true or false", name, text(name));
  }

  bool is_transposed(std::string_view name) const {
    std::string word = lower(text(name));
    for (const std::string_view prefix : {"cublas_", "op_", "cblas"}) {
      if (word.starts_with(prefix)) word.erase(0, prefix.size());
    }
    if (word == "t" || word == "c" || word == "trans") return true;
    if (word.empty() || word == "f" || word == "notrans") return false;
    if (const auto value = try_parse_switch(word)) return *value;
    invalid("{} is \"{:.80}\", but must be N, T, true or false", name, text(name));
  }

 private:
  const Fields& fields_;
};

int32_t read_layout(const Reader& reader) {
  const int32_t named = reader.choice<Layout>("layout", GEMMTUNE_LAYOUT_NT);
  if (reader.text("trans_a").empty() && reader.text("trans_b").empty()) return named;
  const Layout layout = layout_of(reader.is_transposed("trans_a"), reader.is_transposed("trans_b"));
  if (!reader.text("layout").empty() && static_cast<int32_t>(layout) != named) {
    throw StopImport(format("layout is {}, but trans_a and trans_b say {}", reader.text("layout"), name(layout)));
  }
  return static_cast<int32_t>(layout);
}

// A field of the table, in the terms of the C struct. A field that is left out stays 0 there.
int32_t read_number(const Reader& reader, const Field& field) {
  const std::string_view column = field.wording.column, text = reader.text(column);
  if (text.empty()) return 0;
  if (field.member.holds == Member::Holds::flag) return reader.is_on(column, false);
  if (field.member.holds == Member::Holds::number) {
    return static_cast<int32_t>(reader.whole(column, describes_packing(column) ? 0 : 1, max_size, 0));
  }
  // Other libraries call tf32 a type; here it is f32 that may be rounded.
  const bool is_tf32 = field.in_c.name.starts_with("type_") && lower(text) == "tf32";
  return static_cast<int32_t>(field.member.parse(column, is_tf32 ? "f32" : text));
}

void read_table(const Reader& reader, gemmtune_problem& given) {
  // A plain "yes" means a linear layer's bias, which runs along the contiguous side of D.
  const std::optional<bool> has_bias = try_parse_switch(reader.text("bias"));
  for (const Field& field : problem_fields()) {
    if (field.in_c.member == nullptr || (has_bias && field.name == "bias")) continue;
    given.*field.in_c.member = read_number(reader, field);
  }
  if (has_bias.value_or(false)) {
    given.bias = given.order == GEMMTUNE_ORDER_ROW_MAJOR ? GEMMTUNE_BIAS_PER_COLUMN : GEMMTUNE_BIAS_PER_ROW;
  }
  given.layout = read_layout(reader);
  if (given.type_a == 0) given.type_a = GEMMTUNE_TYPE_BF16;
  if (lower(reader.text("dtype")) == "tf32" && (given.compute == 0 || given.compute == GEMMTUNE_COMPUTE_F32)) {
    given.compute = GEMMTUNE_COMPUTE_TF32;
  }
}

bool reads_c(const Reader& reader) {
  std::string beta(reader.text("beta"));
  if (beta.empty()) return false;
  std::replace(beta.begin(), beta.end(), ',', '.');
  const auto value = try_parse_number<double>(beta);
  if (!value) invalid("beta is \"{:.80}\", but must be a number", reader.text("beta"));
  return *value != 0;
}

// Unless a stride is given, the matrices of a batch follow one another with no gap.
void read_strides(const Reader& reader, gemmtune_problem& given) {
  Problem sizes{.m = given.m,
                .n = given.n,
                .k = given.k,
                .batch = given.batch,
                .gate = Gate(given.gate),
                .grouping = Grouping(given.grouping),
                .groups = std::max(given.groups, 1)};
  sizes.set_layout(static_cast<Layout>(given.layout));
  const auto place = [&](Role role, Extent extent, int64_t usual_ld, int64_t& ld, int64_t& stride) {
    const std::string_view operand = name_of(role);
    if (given.order == GEMMTUNE_ORDER_COL_MAJOR) std::swap(extent.rows, extent.columns);
    ld = reader.whole(format("ld{}", operand), 1, max_size, usual_ld != 0 ? usual_ld : extent.columns);
    stride = reader.whole(format("stride_{}", operand), 0, max_whole,
                          count_matrices(sizes, role) > 1 ? extent.rows * ld : 0);
  };
  place(Role::a, stored_a(sizes), 0, given.lda, given.stride_a);
  place(Role::b, stored_b(sizes), 0, given.ldb, given.stride_b);
  // BLAS has no D, and calls its output's leading dimension ldc.
  place(Role::d, {given.m, output_columns(sizes)}, reader.whole("ldc", 1, max_size, 0), given.ldd, given.stride_d);
  place(Role::c, {given.m, output_columns(sizes)}, given.ldd, given.ldc, given.stride_c);
}

}  // namespace

std::string_view field(const Fields& fields, std::string_view name) {
  const auto found = fields.find(name);
  return found == fields.end() ? std::string_view() : found->second;
}

std::optional<bool> try_parse_switch(std::string_view text) {
  const std::string word = lower(trim(text));
  for (const auto& [no, yes] :
       {std::pair{"false", "true"}, {"0", "1"}, {"0.0", "1.0"}, {"no", "yes"}, {"off", "on"}, {"n", "y"}}) {
    if (word == no || word == yes) return word == yes;
  }
  return std::nullopt;
}

bool describes_packing(std::string_view name) {
  return has_word("group_size group_scale_type zero_points act_order k_padding", name);
}

bool is_grouped(std::string_view text, char separator) {
  if (text.size() < 5 || text.size() % 4 == 0 || text[0] == '0') return false;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool between = (text.size() - at) % 4 == 0;
    if (between ? text[at] != separator : text[at] < '0' || text[at] > '9') return false;
  }
  return true;
}

int64_t parse_whole(std::string_view argument, std::string_view text, int64_t least, int64_t most) {
  const auto value = parse_written_number(argument, text);
  if (!value || *value != std::floor(*value) || *value < double(least) || *value > double(most)) {
    invalid("{} is \"{:.80}\", but must be a whole number from {} to {}", argument, text, least, most);
  }
  return static_cast<int64_t>(*value);
}

void set_storage(Fields& fields, std::array<bool, 3> row_major) {
  const auto [a, b, d] = row_major;
  fields["order"] = name(d ? Order::row : Order::col);
  fields["layout"] = name(layout_of(a != d, b != d));
}

gemmtune_problem stated_problem(const Fields& fields) {
  const Reader reader(fields);
  gemmtune_problem given = GEMMTUNE_PROBLEM_INIT;
  given.m = reader.size("m");
  given.n = reader.size("n");
  given.k = reader.size("k");
  given.batch = reader.whole("batch", 1, max_size, 1);
  given.order = reader.choice<Order>("order", GEMMTUNE_ORDER_ROW_MAJOR);
  read_table(reader, given);
  given.beta = reads_c(reader);
  // A shape states a key, whose m is the sum of all the groups.
  if (given.grouping == GEMMTUNE_GROUPING_MASKED) given.expected_rows = given.m;
  read_strides(reader, given);
  return given;
}

Problem problem_from_fields(const Fields& fields) {
  const Reader reader(fields);
  Problem problem = make_request(stated_problem(fields)).problem;
  problem.workspace_bytes = reader.whole("workspace_bytes", 0, max_whole, problem.workspace_bytes);
  problem.cublaslt = reader.is_on("cublaslt", problem.cublaslt);
  return problem;
}

}  // namespace gemmtune::workload
