#include "fuzz/stand_in_cublas.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace gemmtune::fuzz {
namespace {

using preload::Status;

int forwarded = 0;

template <class Value>
Status give(Value* place, Value value) {
  *place = value;
  return Status::success;
}

Status get(std::span<const int64_t> values, int attribute, void* value, size_t bytes, size_t* written) {
  if (std::cmp_greater_equal(attribute, values.size())) return Status::not_initialized;
  if (value != nullptr) std::memcpy(value, &values[attribute], bytes);
  return give(written, sizeof(int64_t));
}

}  // namespace

int take_forwarded_calls() { return std::exchange(forwarded, 0); }

extern "C" {

Status cublasGetStream_v2(Handle*, void** stream) { return give<void*>(stream, nullptr); }
Status cublasGetPointerMode_v2(Handle* handle, int* mode) { return give(mode, handle->pointer_mode); }
Status cublasGetMathMode(Handle* handle, int* mode) { return give(mode, handle->math_mode); }
Status cublasGetSmCountTarget(Handle* handle, int* sms) { return give(sms, handle->sm_target); }

Status cublasLtMatmulDescCreate(MatmulDescriptor** made, preload::Compute, preload::DataType) {
  static MatmulDescriptor fresh{};
  return give(made, &fresh);
}
Status cublasLtMatmulDescDestroy(MatmulDescriptor*) { return Status::success; }
Status cublasLtMatmulDescGetAttribute(const MatmulDescriptor* of, int attribute, void* value, size_t bytes,
                                      size_t* written) {
  return get(of->values, attribute, value, bytes, written);
}
Status cublasLtMatrixLayoutGetAttribute(const LayoutDescriptor* of, int attribute, void* value, size_t bytes,
                                        size_t* written) {
  return get(of->values, attribute, value, bytes, written);
}

// Their arguments are not read.
Status cublasGemmStridedBatchedEx_64() { return give(&forwarded, forwarded + 1); }
Status cublasLtMatmul() { return give(&forwarded, forwarded + 1); }
}

}  // namespace gemmtune::fuzz
