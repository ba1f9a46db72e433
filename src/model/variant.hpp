#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace gemmtune {

// A kernel with a value for each of its named parameters. One that is left out takes the kernel's default.
struct Variant {
  std::string kernel;
  std::map<std::string, int64_t, std::less<>> parameters;

  auto operator<=>(const Variant&) const = default;
};

// 0 if the variant does not name it.
int64_t parameter(const Variant& variant, std::string_view name);

// Such as "hopper stages=4 tile_m=128".
std::string describe(const Variant& variant);

// The reverse of `describe`; commas may stand for blanks. Throws on bad syntax, and leaves legality to the catalog.
Variant parse_variant(std::string_view text);

}  // namespace gemmtune
