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

// The program reaches the preload's definitions of these, and the preload reaches the stand-in's.
namespace gemmtune::preload {

extern "C" {
Status cublasGemmStridedBatchedEx_64(void* handle, Operation trans_a, Operation trans_b, int64_t m, int64_t n,
                                     int64_t k, const void* alpha, const void* a, DataType type_a, int64_t lda,
                                     int64_t stride_a, const void* b, DataType type_b, int64_t ldb, int64_t stride_b,
                                     const void* beta, void* c, DataType type_c, int64_t ldc, int64_t stride_c,
                                     int64_t batch, Compute compute, int algo);
Status cublasLtMatmul(void* handle, void* descriptor, const void* alpha, const void* a, void* layout_a, const void* b,
                      void* layout_b, const void* beta, const void* c, void* layout_c, void* d, void* layout_d,
                      const void* algorithm, void* workspace, size_t workspace_bytes, void* stream);
}

}  // namespace gemmtune::preload
