// Functions that must hold for any bytes. libFuzzer runs them under tools/fuzz, and properties_test.cpp in every build.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gemmtune/gemmtune.h"

namespace gemmtune::fuzz {

struct Target {
  std::string_view name;
  // Returns whether the input was accepted. Throws if a property fails.
  bool (*run)(std::string_view input);
  // Inputs that are accepted.
  std::vector<std::string> (*seeds)();
};

extern const Target database, binary, workloads, problem, options, variant, launch, experts, nvfp4, mx, checkpoint,
    packed_weights, cublas, cublaslt;
std::span<const Target* const> targets();

void require(bool holds, std::string_view property);
// Whether a C call succeeded. A refusal must blame the arguments, in a message.
bool accepted(gemmtune_status status);

// The same folder for the whole process, emptied.
std::string empty_folder();
// Does not wait for the disk.
void put(const std::string& path, std::string_view bytes);

// Removes a value from the front of `input`. Missing bytes are zero.
template <class Value>
Value take(std::string_view& input) {
  Value value{};
  const size_t bytes = std::min(input.size(), sizeof value);
  if (bytes > 0) std::memcpy(&value, input.data(), bytes);
  input.remove_prefix(bytes);
  return value;
}

template <class Value>
std::string bytes_from(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace gemmtune::fuzz
