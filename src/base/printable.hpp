#pragma once

#include <string>
#include <string_view>

namespace gemmtune {

// Messages quote files, whose control characters a terminal would obey. All but tab and newline become '?'.
inline std::string printable(std::string_view text) {
  std::string shown(text);
  for (char& letter : shown) {
    if (static_cast<unsigned char>(letter) < ' ' && letter != '\t' && letter != '\n') letter = '?';
  }
  return shown;
}

}  // namespace gemmtune
