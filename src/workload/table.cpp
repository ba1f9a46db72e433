// CSV with a header: a list of problems, or the output of CUTLASS's profiler.
#include <algorithm>
#include <set>

#include "workload/list.hpp"

namespace gemmtune::workload {
namespace {

using Columns = std::vector<std::string>;

bool has(const Columns& columns, std::string_view name) {
  return std::find(columns.begin(), columns.end(), name) != columns.end();
}

// Empty unless the row is a header.
Columns columns_of(const Cells& cells) {
  Columns columns;
  for (const std::string& cell : cells) columns.push_back(column_name(cell));
  return (has(columns, "n") && has(columns, "k")) || has(columns, "shape") ? columns : Columns{};
}

// A ruled line, a code fence, or a spreadsheet's row of sums.
bool is_decoration(const Cells& cells) {
  for (const std::string& cell : cells) {
    if (cell.find_first_not_of("-:=`") == std::string::npos) continue;
    return has({"total", "total:", "totals", "grand total", "subtotal", "sum", "average"}, lower(cell));
  }
  return true;
}

// Where commas separate cells, they are not the decimal mark.
Cells without_thousands(Cells cells) {
  for (std::string& cell : cells) {
    if (is_grouped(cell, ',')) std::erase(cell, ',');
  }
  return cells;
}

// Such as "bf16:row". Returns whether it is row-major.
bool read_operand(const Fields& row, std::string_view column, const char* type_field, Fields& fields) {
  const auto parts = split(field(row, column), ':');
  if (parts.size() != 2) invalid("{} is \"{:.80}\", but must be TYPE:LAYOUT", column, field(row, column));
  const std::string type = lower(parts[0]);
  const auto order = try_parse<Order>(parts[1]);
  if (!order || (!try_parse<Type>(type) && type != "tf32" && type != "void")) {
    unsupported("operand {} is {:.80}", column, field(row, column));
  }
  if (type != "void") fields[type_field] = type;
  return order == Order::row;
}

Problem profiled_problem(const Columns& columns, const Cells& cells) {
  Fields row;
  for (size_t index = 0; index < filled_width(cells); ++index) row.emplace(columns[index], cells[index]);
  for (const char* column : {"operation_kind", "gemm_kind"}) {
    const std::string kind = lower(field(row, column));
    if (!kind.empty() && kind != "gemm" && kind != "universal") unsupported("the operation is a {:.80}", kind);
  }
  Fields fields;
  for (const char* name : {"m", "n", "k", "batch", "beta", "compute"}) fields[name] = field(row, name);
  read_operand(row, "c", "c", fields);
  // Older versions have no D.
  set_storage(fields, {read_operand(row, "a", "dtype", fields), read_operand(row, "b", "b", fields),
                       read_operand(row, row.contains("d") ? "d" : "c", "out_dtype", fields)});
  return problem_from_fields(fields);
}

}  // namespace

bool read_table(std::string_view text, Collector& collector) {
  const auto delimiter = find_delimiter(text, [](const Cells& cells) { return !columns_of(cells).empty(); });
  if (!delimiter) return false;
  Columns columns;
  bool from_profiler = false;
  std::set<Problem> profiled;
  const int64_t open_quote = for_each_row(text, *delimiter, [&](int64_t line, const Cells& cells) {
    // Files that were joined end to end have several headers.
    if (Columns header = columns_of(cells); !header.empty()) {
      if (!has(header, "m") && !has(header, "shape") && collector.options().tokens.empty()) {
        collector.refuse(line, "there is no column m; add one, or give --tokens");
      }
      columns = std::move(header);
      from_profiler = has(columns, "operation_kind");
      return;
    }
    if (columns.empty() || is_decoration(cells)) return;
    if (filled_width(cells) > columns.size()) {
      collector.refuse(line, format("the row has {} cells and the header has {}; quote any cell that holds a '{}'",
                                    filled_width(cells), columns.size(), *delimiter));
    }
    collector.line(line, [&] {
      if (!from_profiler) return add_row(columns, *delimiter == ',' ? without_thousands(cells) : cells, collector);
      // The profiler has a row for each kernel that it tried, so repeats are not calls.
      const Problem problem = profiled_problem(columns, cells);
      if (profiled.insert(problem).second) collector.add(Item{problem});
    });
  });
  if (open_quote != 0) collector.refuse(open_quote, "a quote is never closed");
  return true;
}

}  // namespace gemmtune::workload
