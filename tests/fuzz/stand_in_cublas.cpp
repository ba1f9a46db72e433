#include "fuzz/stand_in_cublas.hpp"

#include <cstring>
#include <utility>

namespace gemmtune::fuzz {
namespace {

using preload::Compute;
using preload::DataType;
using preload::Operation;
using preload::Status;

int forwarded = 0;

template <class Value>
Status give(Value* place, Value value) {
  *place = value;
  return Status::success;
}

const Handle& state(const void* handle) { return *static_cast<const Handle*>(handle); }

template <class Descriptor>
Status get(const void* descriptor, int attribute, void* value, size_t bytes, size_t* written) {
  const auto& values = static_cast<const Descriptor*>(descriptor)->values;
  if (std::cmp_greater_equal(attribute, values.size())) return Status::not_initialized;
  if (value != nullptr) std::memcpy(value, &values[attribute], bytes);
  return give(written, sizeof(int64_t));
}

}  // namespace

int take_forwarded_calls() { return std::exchange(forwarded, 0); }

// Each has exactly the type through which the preload calls it, since UndefinedBehaviorSanitizer checks that.
extern "C" {

Status cublasGetStream_v2(void*, void** stream) { return give<void*>(stream, nullptr); }
Status cublasGetPointerMode_v2(void* handle, int* mode) { return give(mode, state(handle).pointer_mode); }
Status cublasGetMathMode(void* handle, int* mode) { return give(mode, state(handle).math_mode); }
Status cublasGetSmCountTarget(void* handle, int* sms) { return give(sms, state(handle).sm_target); }

Status cublasLtMatmulDescCreate(void** made, Compute, DataType) {
  static MatmulDescriptor fresh{};
  return give<void*>(made, &fresh);
}
Status cublasLtMatmulDescDestroy(void*) { return Status::success; }
Status cublasLtMatmulDescGetAttribute(const void* of, int attribute, void* value, size_t bytes, size_t* written) {
  return get<MatmulDescriptor>(of, attribute, value, bytes, written);
}
Status cublasLtMatrixLayoutGetAttribute(const void* of, int attribute, void* value, size_t bytes, size_t* written) {
  return get<LayoutDescriptor>(of, attribute, value, bytes, written);
}

Status cublasGemmStridedBatchedEx_64(void*, Operation, Operation, int64_t, int64_t, int64_t, const void*, const void*,
                                     DataType, int64_t, int64_t, const void*, DataType, int64_t, int64_t, const void*,
                                     void*, DataType, int64_t, int64_t, int64_t, Compute, int) {
  return give(&forwarded, forwarded + 1);
}
Status cublasLtMatmul(void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*,
                      void*, void*, void*, const void*, void*, size_t, void*) {
  return give(&forwarded, forwarded + 1);
}
}

}  // namespace gemmtune::fuzz
