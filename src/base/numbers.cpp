#include "base/numbers.hpp"

#include <algorithm>
#include <utility>

namespace gemmtune {

int64_t parse_bytes(std::string_view argument, std::string_view text) {
  if (const auto plain = try_parse_number<int64_t>(text)) return *plain;
  constexpr std::pair<std::string_view, double> units[] = {
      {"b", 1},      {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},   {"m", 0x1p20},   {"mib", 0x1p20}, {"mb", 1e6},
      {"g", 0x1p30}, {"gib", 0x1p30}, {"gb", 1e9},     {"t", 0x1p40}, {"tib", 0x1p40}, {"tb", 1e12}};
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const std::optional<double> number = try_parse_number<double>(text.substr(0, digits));
  const std::string given = lower(trim(text.substr(digits)));
  for (const auto& [unit, bytes] : units) {
    if (number && given == unit && *number * bytes < 0x1p63) return std::llround(*number * bytes);
  }
  invalid("{} is \"{:.80}\", but must be a 64-bit integer, or a size such as 32MiB", argument, text);
}

int parse_choice(std::string_view argument, std::string_view text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, lower(trim(text)));
  if (found != choices.end()) return 1 + static_cast<int>(found - choices.begin());
  invalid("{} is \"{}\", but must be one of {}", argument, text, join(choices, ", "));
}

}  // namespace gemmtune
