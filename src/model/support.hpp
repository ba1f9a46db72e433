// What a kernel, or cuBLASLt, says that it can do. Whatever is not listed is refused, so a type or a field that is
// added to the model reaches no kernel until that kernel names it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/problem.hpp"

namespace gemmtune {

// Of one of the model's enumerations.
template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet(std::initializer_list<Enum> values = {}) {
    for (const Enum value : values) bits_ |= bit(value);
  }

  constexpr bool has(Enum value) const { return (bits_ & bit(value)) != 0; }

 private:
  // A compute type's number is a bit already.
  static constexpr uint64_t bit(Enum value) {
    return std::is_same_v<Enum, Compute> ? uint64_t(value) : uint64_t{1} << int(value);
  }

  uint64_t bits_ = 0;
};

// A and B may each be any of `types`, under any of `computes`.
struct InputTypes {
  EnumSet<Type> types;
  EnumSet<Compute> computes;
};

// All but the inputs and their compute type.
struct SupportedOptions {
  std::span<const std::string_view> fields;  // those that may differ from their default, by their names in JSON
  EnumSet<Scale> scales;
  EnumSet<Activation> activations;
};

struct Support {
  // The reference kernel lists none, since it is compiled from the conversions of any type.
  std::span<const InputTypes> inputs;
  SupportedOptions options;
};

// The first thing in `problem` that is not listed, such as "activation=gelu".
std::optional<std::string> unsupported(const Support& support, const Problem& problem);

}  // namespace gemmtune
