// Moves a checkpoint's scales and zero points to their planes, and forms each line's own scale.
#pragma once

#include "weights/band.hpp"

namespace gemmtune::weights {

// Whether group scales of this type are held to kernel::largest_group_exponent.
constexpr bool has_largest_scale(Type type) { return type == Type::e8m0 || type == Type::bf16; }

// Whether such scales can keep their type, once each line's excess is moved to its own scale.
bool scales_fit(const Band& band);

// Throws if a scale is NaN or infinite, or is a negative e4m3.
void pack_scales(const Band& band, const Target& target);

}  // namespace gemmtune::weights
