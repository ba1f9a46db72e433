// The emulator's settings, read once from the environment. docs/emulator.md describes them.
#pragma once

#include <string>
#include <vector>

#include "machine/card.h"

namespace emulator {

struct Injection {
  enum Kind { call, missing, trap, hang, skip };
  Kind kind = call;
  std::string text;    // a call's name (empty for any), or a text in a module's PTX
  uint64_t index = 0;  // which of the matching calls fails; 0 for all
  int code = 0;
  uint64_t matched = 0;
};

struct Settings {
  std::vector<Card> cards;
  int driver_version = 13000;
  uint64_t seed = 0;
  bool strict = false, interleave = false;
  std::string counters;
  std::vector<Injection> injections;
  std::string problem;  // why the settings cannot be used, if they cannot
};

Settings read_settings();
// Throws a Fault for an item that is malformed.
std::vector<Injection> parse_injections(const std::string& items);

}  // namespace emulator
