#pragma once

#include <string>
#include <string_view>

namespace gemmtune {

// XXH3-128 as 32 lower-case hex digits. It detects damage, not tampering.
std::string content_hash(std::string_view bytes);
// Whether content_hash could have returned `text`.
bool is_hash(std::string_view text);

}  // namespace gemmtune
