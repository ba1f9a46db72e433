// A few rows of A times a K-major B, at the speed that B streams from memory.
//
// A block owns `tile_n` columns of D and its threads divide K, 16 bytes each in turn. B goes straight to registers and
// is marked for early eviction, since nothing reads it twice; A stays in cache. The sums meet in a fixed tree: across a
// warp by shuffles, then across warps through shared memory.
#include "common/epilogue.cuh"
#include "generic/config.h"

constexpr GemvConfig config = GEMMTUNE_CONFIG;
constexpr ProblemConfig problem = config.problem;

constexpr int tile_m = config.tile_m, tile_n = config.tile_n, outputs = tile_m * tile_n;
constexpr int warps = config.warps, threads = 32 * warps, unroll = config.unroll;
constexpr int input_bytes = bytes(problem.a.type), per_load = 16 / input_bytes;
static_assert(outputs <= 32 && (outputs & (outputs - 1)) == 0, "a warp's shuffles halve the outputs");
static_assert(problem.b.type == problem.a.type, "A and B are read alike");

using Real = RealOf<problem>;

DEVICE uint4 load_streaming(Address address, unsigned long long policy) {
  uint4 value;
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address), "l"(policy));
  return value;
}

DEVICE Real element(const uint4& loaded, int index) {
  if constexpr (problem.a.type == Type::bf16) {
    const unsigned word = reinterpret_cast<const Vector<unsigned, 4>&>(loaded).element[index / 2];
    return __uint_as_float(index % 2 ? word & 0xffff0000 : word << 16);
  } else {
    using Elements = Vector<Stored<problem.a.type>, per_load>;
    return decode<problem.a.type>(reinterpret_cast<const Elements&>(loaded).element[index]);
  }
}

// Where each of `Count` lines begins. Those past the edge repeat the last one; their results are dropped.
template <int Count>
DEVICE void find_lines(Address (&starts)[Count], const InputView& input, int first) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    starts[i] = input.at(input.stored_or_last(first + i) * input.ld(), input_bytes);
  }
  pin(starts);  // or they are worked out only after the wait for the previous kernel
}

DEVICE void prefetch_first_pass(const Address (&columns)[tile_n], int loads) {
#pragma unroll
  for (int i = 0; i < unroll * tile_n; ++i) {
    const int load = min(static_cast<int>(threadIdx.x) + i / tile_n * threads, loads - 1);
    prefetch_to_l2(columns[i % tile_n] + Offset(load) * 16);
  }
}

// Leaves the warp's total of sums[i] in the lanes whose index is i modulo `outputs`. Each round halves the sums that a
// lane still carries, which takes far fewer shuffles than reducing them one by one.
DEVICE Real add_across_warp(Real (&sums)[outputs]) {
#pragma unroll
  for (int distance = outputs / 2; distance >= 1; distance /= 2) {
    const bool upper = lane() & distance;
#pragma unroll
    for (int i = 0; i < outputs / 2; ++i) {
      if (i >= distance) break;
      const Real kept = upper ? sums[i + distance] : sums[i], given = upper ? sums[i] : sums[i + distance];
      sums[i] = kept + __shfl_xor_sync(all_lanes, given, distance);
    }
  }
#pragma unroll
  for (int distance = outputs; distance < 32; distance *= 2) sums[0] += __shfl_xor_sync(all_lanes, sums[0], distance);
  return sums[0];
}

extern "C" __global__ void __launch_bounds__(threads) gemmtune_gemv(const __grid_constant__ Arguments arguments) {
  __shared__ Real warp_sums[warps][outputs];
  const Divisor tiles = arguments.schedule.matrix_tiles;
  const int batch = blockIdx.x / tiles, left = blockIdx.x % tiles * tile_n;
  // Even a kernel with nothing to do must not end before the previous one, since the next waits only for this.
  if (batch >= arguments.batch) return wait_for_previous_kernel();
  const Gemm gemm(arguments, batch);
  const int loads = gemm.k() / per_load;
  // ptxas would move the making of the policy below the wait, but cannot move a shuffle.
  const unsigned long long policy = uniform(cache_policy(arguments.eviction_b));
  Address rows[tile_m], columns[tile_n];
  find_lines(rows, gemm.a(), 0);
  find_lines(columns, gemm.b(), left);
  if (HAS_DEPENDENT_LAUNCH && arguments.prefetch != prefetch_nothing) prefetch_first_pass(columns, loads);
  wait_for_previous_kernel();
  if (!arguments.late_trigger) trigger_next_kernel();

  const int row = threadIdx.x % outputs / tile_n, column = left + threadIdx.x % tile_n;
  const Epilogue<problem> epilogue(gemm);
  const auto terms = epilogue.terms_at(row, column);
  const Stored<problem.c.type> c = threadIdx.x < outputs ? epilogue.read_c(row, {column, 0}) : 0;
  Real sums[outputs] = {};
#pragma unroll 1
  for (int first = threadIdx.x; first < loads; first += unroll * threads) {
    if (threadIdx.x == 0 && first + unroll * threads >= loads) trigger_next_kernel();
    uint4 a[unroll][tile_m] = {}, b[unroll][tile_n] = {};
#pragma unroll
    for (int u = 0; u < unroll; ++u) {
      const Offset byte = Offset(first) * 16 + u * threads * 16;
      if (u > 0 && first + u * threads >= loads) continue;
#pragma unroll
      for (int j = 0; j < tile_n; ++j) b[u][j] = load_streaming(columns[j] + byte, policy);
#pragma unroll
      for (int i = 0; i < tile_m; ++i) a[u][i] = in_global<uint4>(rows[i] + byte);
    }
#pragma unroll
    for (int e = 0; e < unroll * per_load; ++e) {
#pragma unroll
      for (int i = 0; i < outputs; ++i) {
        sums[i] +=
            element(a[e / per_load][i / tile_n], e % per_load) * element(b[e / per_load][i % tile_n], e % per_load);
      }
    }
  }

  const Real warp_sum = add_across_warp(sums);
  if (lane() < outputs) warp_sums[threadIdx.x / 32][lane()] = warp_sum;
  __syncthreads();
  if (threadIdx.x >= outputs) return;
  Real total = warp_sums[0][threadIdx.x];
#pragma unroll
  for (int warp = 1; warp < warps; ++warp) total += warp_sums[warp][threadIdx.x];
  epilogue.finish_and_store(total, c, terms, row, column);
}
