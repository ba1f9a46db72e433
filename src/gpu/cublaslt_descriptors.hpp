// A row-major GEMM in cuBLASLt's terms. It is column-major there, so its A is our B, its B our A, and its D is n x m.
#pragma once

#include <array>
#include <cstddef>

#include "gpu/cublaslt_abi.hpp"
#include "model/call.hpp"

namespace gemmtune::gpu::lt {

// Whether cuBLASLt can state the problem at all. Its heuristic still decides whether it has a kernel.
bool expressible(const Problem& problem);

// Whether it can also state this call's factors and the places of its bias and scales.
bool expressible(const Problem& problem, const Call& call);

// `call`, with its block scales at the only strides that cuBLASLt reads.
Call with_own_scale_strides(const Problem& problem, Call call);

// The descriptors of one call. They own no memory, so making them is cheap enough for every launch.
class Descriptors {
 public:
  // Needs an expressible problem.
  Descriptors(const Functions& functions, const Problem& problem, const Call& call);
  Descriptors(const Descriptors&) = delete;
  Descriptors& operator=(const Descriptors&) = delete;

  // The first refusal so far, as of an attribute that an older library lacks.
  Status status() const { return status_; }

  // Points at another call's bias and scales.
  void rebind(const Call& call);

  Status heuristic(Context* context, Preference& preference, int limit, Result* results, int& count);
  Status check(Context* context, const Algorithm& algorithm, Result& result);
  Status launch(Context* context, const Algorithm& algorithm, const Call& call, int64_t workspace_bytes, void* stream);

 private:
  // Does nothing after a refusal, which may have left a descriptor uninitialised.
  template <class Function, class... Arguments>
  void attempt(Function function, Arguments... arguments);
  template <class Value>
  void set(MatmulAttribute attribute, Value value);
  void describe(Layout& layout, Type type, Extent extent, const Matrix& matrix);

  const Functions& functions_;
  Problem problem_;
  Status status_ = Status::success;
  Matmul matmul_{};
  Layout a_{}, b_{}, c_{}, d_{};  // under our names
};

}  // namespace gemmtune::gpu::lt
