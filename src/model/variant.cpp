#include "model/variant.hpp"

#include <charconv>

#include "base/error.hpp"

namespace gemmtune {

int64_t parameter(const Variant& variant, std::string_view name) {
  const auto found = variant.parameters.find(name);
  return found == variant.parameters.end() ? 0 : found->second;
}

std::string describe(const Variant& variant) {
  std::string text = variant.kernel;
  for (const auto& [name, value] : variant.parameters) text += format(" {}={}", name, value);
  return text;
}

Variant parse_variant(std::string_view text) {
  constexpr std::string_view separators = " ,\t\r\n";
  Variant variant;
  for (auto at = text.find_first_not_of(separators); at != std::string_view::npos;
       at = text.find_first_not_of(separators, at)) {
    const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
    at += word.size();
    const auto equals = word.find('=');
    if (variant.kernel.empty() && equals == std::string_view::npos) {
      variant.kernel = word;
      continue;
    }
    int64_t value = 0;
    const auto [end, error] = std::from_chars(word.data() + (equals + 1), word.data() + word.size(), value);
    if (variant.kernel.empty() || equals == std::string_view::npos || error != std::errc{} ||
        end != word.data() + word.size()) {
      invalid("variant holds \"{}\", but must be a kernel's name followed by NAME=INTEGER pairs", word);
    }
    if (!variant.parameters.emplace(word.substr(0, equals), value).second) {
      invalid("variant names {} twice", word.substr(0, equals));
    }
  }
  if (variant.kernel.empty()) invalid("variant is empty, but must begin with a kernel's name");
  return variant;
}

}  // namespace gemmtune
