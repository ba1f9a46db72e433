// What every kernel uses: thread indices, plain loads and stores, and the order between launches.
#pragma once

#include "common/config.h"

#define DEVICE __device__ __forceinline__

using namespace gemmtune;
using namespace gemmtune::kernel;

template <bool Condition, class IfTrue, class IfFalse>
struct Choice {
  using type = IfTrue;
};
template <class IfTrue, class IfFalse>
struct Choice<false, IfTrue, IfFalse> {
  using type = IfFalse;
};
template <bool Condition, class IfTrue, class IfFalse>
using Choose = typename Choice<Condition, IfTrue, IfFalse>::type;

__device__ constexpr int least(int a, int b) { return a < b ? a : b; }
__device__ constexpr int most(int a, int b) { return a > b ? a : b; }

constexpr int nvrtc_release = 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__;

constexpr unsigned all_lanes = 0xffffffff;

DEVICE int lane() { return threadIdx.x % 32; }

// The shuffle tells the compiler that the value is the same in every lane, which keeps it in a uniform register.
template <class Value>
DEVICE Value uniform(Value value) {
  return __shfl_sync(all_lanes, value, 0);
}

DEVICE int warp_index() { return uniform(threadIdx.x / 32); }

// Moved by one instruction.
template <class Element, int Count>
struct alignas(sizeof(Element) * Count) Vector {
  Element element[Count];
};

template <int Bytes>
struct BitsOfSize {
  static_assert(Bytes == 1 || Bytes == 2 || Bytes == 4 || Bytes == 8 || Bytes == 16, "no register has this size");
  using type = Choose<
      Bytes == 1, unsigned char,
      Choose<Bytes == 2, unsigned short, Choose<Bytes == 4, unsigned, Choose<Bytes == 8, unsigned long long, uint4>>>>;
};
template <int Bytes>
using Bits = typename BitsOfSize<Bytes>::type;

// Never through the read-only cache: the compiler may move such a load above `wait_for_previous_kernel`.
template <class Value>
DEVICE Value& in_global(Address address) {
  return *static_cast<Value*>(__cvta_global_to_generic(address));
}

// One predicated instruction, which the compiler can neither split nor wrap in a branch.
template <class Value>
DEVICE void store_if(bool wanted, Address address, Value bits) {
#define STORE_IF(rest, ...)                                                                                 \
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %0, 0;\n@p st.global" rest ";\n}" ::"r"(unsigned{wanted}), \
               "l"(address), __VA_ARGS__)
  if constexpr (sizeof bits == 1) STORE_IF(".u8 [%1], %2", "h"(static_cast<unsigned short>(bits)));
  if constexpr (sizeof bits == 2) STORE_IF(".u16 [%1], %2", "h"(bits));
  if constexpr (sizeof bits == 4) STORE_IF(".u32 [%1], %2", "r"(bits));
  if constexpr (sizeof bits == 8) STORE_IF(".u64 [%1], %2", "l"(bits));
  if constexpr (sizeof bits == 16) {
    STORE_IF(".v4.u32 [%1], {%2, %3, %4, %5}", "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w));
  }
#undef STORE_IF
}

template <class Value>
DEVICE Value& in_shared(unsigned address) {
  return *static_cast<Value*>(__cvta_shared_to_generic(address));
}

// The address of the launch's dynamic shared memory.
DEVICE unsigned shared_base() {
  extern __shared__ __align__(1024) unsigned char dynamic_shared[];
  return static_cast<unsigned>(__cvta_generic_to_shared(dynamic_shared));
}

// bar.sync and bar.arrive, on one of a block's 16 named barriers.
DEVICE void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

DEVICE void signal_threads(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

#define HAS_DEPENDENT_LAUNCH (__CUDA_ARCH__ >= 900)

// griddepcontrol.wait. Under dependent launch a kernel starts early, and may read or write global memory only after
// this.
DEVICE void wait_for_previous_kernel() {
#if HAS_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// griddepcontrol.launch_dependents. The next kernel may begin its set-up once one thread of every block has come here,
// or the block has ended.
DEVICE void trigger_next_kernel() {
#if HAS_DEPENDENT_LAUNCH
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Safe before `wait_for_previous_kernel`, even if that kernel writes the line, since its writes go to L2 too.
DEVICE void prefetch_to_l2(Address address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

DEVICE unsigned long long cache_policy(int eviction) {
  unsigned long long normal, first, last;
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(last));
  return eviction == evict_first ? first : eviction == evict_last ? last : normal;
}

// Keeps the compiler from moving an access to a register across this point. It emits nothing.
DEVICE void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
DEVICE void pin(unsigned& value) { asm volatile("" : "+r"(value)::"memory"); }
DEVICE void pin(unsigned long long& value) { asm volatile("" : "+l"(value)::"memory"); }

// The same value, by way of a shuffle of the whole warp. ptxas sees through `pin`, and works a value out again in each
// turn of a loop to save its register. It cannot do that with this one.
template <class Value>
DEVICE Value kept(Value value) {
  return __shfl_sync(all_lanes, value, lane());
}

template <class Value, int Count>
DEVICE void pin(Value (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) pin(values[i]);
}
