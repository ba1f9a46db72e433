// Rows of CSV as RFC 4180 has them. As people type them, blanks may surround a cell, and a quote that neither opens nor
// closes a cell is an ordinary character.
#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "workload/lines.hpp"

namespace gemmtune::workload {
namespace {

// Gathers one row. A quoted cell may go on over several lines.
class RowReader {
 public:
  explicit RowReader(char delimiter) : delimiter_(delimiter) {}

  // Takes a line without its ending, and returns whether the row ends with it.
  bool read(std::string_view line) {
    while (true) {
      if (!quoted_) {
        line = after_blanks(line);
        quoted_ = line.starts_with('"');
        if (quoted_) line.remove_prefix(1);
      }
      if (quoted_) read_quoted(line);
      if (quoted_) return false;
      const size_t end = line.find(delimiter_);
      end_cell(line.substr(0, end));
      if (end == std::string_view::npos) return true;
      line.remove_prefix(end + 1);
    }
  }

  Cells take_cells() { return std::exchange(cells_, {}); }

 private:
  std::string_view after_blanks(std::string_view text) const {
    return text.substr(std::min(text.size(), text.find_first_not_of(delimiter_ == '\t' ? " " : " \t")));
  }

  // Consumes the line up to the closing quote, or else all of it.
  void read_quoted(std::string_view& line) {
    for (size_t quote = 0; (quote = line.find('"')) != std::string_view::npos;) {
      cell_.append(line.substr(0, quote));
      line.remove_prefix(quote + 1);
      if (const std::string_view next = after_blanks(line); next.empty() || next.front() == delimiter_) {
        quoted_ = false;
        return;
      }
      cell_ += '"';
      if (line.starts_with('"')) line.remove_prefix(1);
    }
    cell_.append(line) += '\n';
  }

  void end_cell(std::string_view rest) {
    constexpr size_t max_cells = 16384;  // a spreadsheet's
    if (cells_.size() < max_cells) cells_.emplace_back(trim(cell_.append(rest)));
    cell_.clear();
  }

  char delimiter_;
  bool quoted_ = false;
  std::string cell_;
  Cells cells_;
};

// A first column may be headed "#".
bool is_comment(std::string_view line, char delimiter) {
  return trim(line).starts_with('#') && !trim(line).substr(1).starts_with(delimiter);
}

}  // namespace

int64_t for_each_row(std::string_view text, char delimiter, const RowTaker& take) {
  RowReader reader(delimiter);
  int64_t first_line = 0;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (first_line == 0 && is_comment(line, delimiter)) continue;
    if (first_line == 0) first_line = number;
    if (!reader.read(line.substr(0, line.find_last_not_of("\r\n") + 1))) continue;
    if (const Cells cells = reader.take_cells(); filled_width(cells) > 0) take(first_line, cells);
    first_line = 0;
  }
  return first_line;
}

}  // namespace gemmtune::workload
