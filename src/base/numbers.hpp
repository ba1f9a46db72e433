#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace gemmtune {

// Decimal only, so that a leading zero does not mean octal.
template <class Number>
std::optional<Number> try_parse_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

template <class Number>
Number parse_number(std::string_view argument, std::string_view text) {
  if (const auto value = try_parse_number<Number>(text)) return *value;
  invalid("{} is \"{}\", but must be a {}", argument, text, std::is_integral_v<Number> ? "64-bit integer" : "number");
}

// Such as "4096", "32MiB" or "1.5 GB". K, M, G and T stand for KiB to TiB, and kB to TB are powers of 1,000.
int64_t parse_bytes(std::string_view argument, std::string_view text);

// The number of `text` among the choices, in any case. They count from 1, as the C header's do.
int parse_choice(std::string_view argument, std::string_view text, const std::vector<std::string>& choices);

// The flag's value, or `fallback` if it was not given. Throws if it is outside the range.
inline int64_t in_range(std::string_view argument, std::optional<int64_t> given, int64_t least, int64_t most,
                        int64_t fallback) {
  if (!given) return fallback;
  if (*given < least || *given > most) invalid("{} is {}, but must be from {} to {}", argument, *given, least, most);
  return *given;
}

}  // namespace gemmtune
