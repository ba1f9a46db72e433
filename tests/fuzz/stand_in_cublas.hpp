// A cuBLAS that computes nothing, and whose handles and descriptors are plain structs that any bytes may fill.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "preload/cublas_abi.hpp"

namespace gemmtune::fuzz {

struct Handle {
  int pointer_mode, math_mode, sm_target;
};

template <class Attribute, size_t count>
struct Descriptor {
  std::array<int64_t, count> values;

  int64_t& operator[](Attribute attribute) { return values.at(static_cast<size_t>(attribute)); }
  int64_t operator[](Attribute attribute) const { return values.at(static_cast<size_t>(attribute)); }
};

using LayoutDescriptor = Descriptor<preload::LayoutAttribute, 9>;
using MatmulDescriptor = Descriptor<preload::MatmulAttribute, 36>;

// The GEMMs that have reached this library since it was last asked.
int take_forwarded_calls();

}  // namespace gemmtune::fuzz
