#include "packed_cases.hpp"

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace gemmtune::test {
namespace {

Problem packed(int64_t m, int64_t n, int64_t k, Type activations, Type codes, Packing packing = {}) {
  Problem problem = make_problem(m, n, k, activations);
  problem.b = {.type = codes, .packing = packing};
  return normalised(problem);
}

// The first GEMM of an expert layer.
Problem as_experts(Problem problem, Gate gate, GateOrder order) {
  problem.grouping = Grouping::m;
  problem.groups = 5;
  problem.gather = true;
  problem.gate = gate;
  problem.gate_order = order;
  problem.bias = Bias::per_column;
  return normalised(problem);
}

Problem biased(Problem problem) {
  problem.bias = Bias::per_column;
  return problem;
}

}  // namespace

std::vector<std::pair<Problem, std::string_view>> packed_rows() {
  using enum Type;
  const Packing awq{128, f16, true}, mx{32, e8m0}, sorted{32, f16, true, true, 48};
  const Problem gpt_oss = as_experts(packed(30, 136, 352, bf16, packed_fp4, mx), Gate::gpt_oss, GateOrder::interleaved);
  const Problem swiglu =
      as_experts(packed(40, 136, 328, bf16, packed_int4, {64, bf16}), Gate::swiglu, GateOrder::halves);
  // Its copies fit only a panel of weights at a time.
  Problem in_panels = packed(20, 300, 200, bf16, packed_int4, {32, f32, true});
  in_panels.workspace_bytes = 80 << 10;
  return {
      {in_panels, "ampere tile_m=32 tile_n=32 warps_m=2 warps_n=2 repack_b=1 convert=1"},
      {packed(40, 136, 520, f16, packed_int4, awq), "hopper tile_n=32 tile_k=128 stages=2 swap=1 cluster_m=2 store=2"},
      {biased(packed(24, 72, 776, bf16, packed_fp8, {128, f32})),
       "hopper tile_n=16 tile_k=256 stages=2 swap=1 scale_sums=1"},
      {packed(20, 136, 264, bf16, packed_int8), "hopper tile_n=8 stages=2 swap=1 consumers=2 ping_pong=1"},
      {gpt_oss, "hopper tile_n=16 tile_k=128 stages=2 swap=1"},
      {packed(40, 72, 200, f16, packed_int4, sorted), "hopper tile_n=72 repack_a=2 repack_b=1 convert=1"},
      {swiglu, "packed_mma tile_m=64 tile_n=16 tile_k=128 warps_m=2 warps_k=2 swap=1"},
      {packed(9, 40, 300, bf16, packed_int4, sorted), "packed_mma tile_m=32 tile_n=16 warps_m=2 swap=1 scale_sums=1"},
      {packed(20, 40, 528, f16, packed_fp4, {16, e4m3}), "packed_mma tile_m=32 tile_n=24 tile_k=128 swap=1 split_k=2"},
      {biased(packed(3, 40, 1288, bf16, packed_int4, awq)),
       "packed_gemv tile_m=32 tile_n=8 tile_k=256 warps_k=2 swap=1 scale_sums=1 cluster_k=2"},
      {gpt_oss, "packed_gemv tile_m=16 tile_n=8 tile_k=256 warps_k=2 swap=1"},
      {packed(9, 20, 75, f16, packed_int8, sorted), "generic tile_m=16"},
  };
}

std::vector<std::pair<Problem, std::string>> plane_rows() {
  using enum Type;
  const std::pair<Type, Packing> kinds[] = {
      {packed_int4, {0, bf16}}, {packed_int8, {0, bf16, true}}, {packed_fp4, {0, e8m0}}, {packed_int4, {0, f32, true}}};
  std::vector<std::pair<Problem, std::string>> rows;
  for (int size = 16, turn = 0; size <= 256; size *= 2, ++turn) {
    for (auto [codes, packing] : kinds) {
      packing.group_size = size;
      const Problem problem = packed(5, 72, 840, bf16, codes, packing);
      const int line_depth = 128 * values_per_element(codes);
      ++turn;
      for (const std::string& tile :
           {format("packed_gemv tile_m={} tile_k={} warps_k=2", 16 + 16 * (turn % 3), line_depth),
            format("packed_mma tile_m=32 tile_k={} warps_k={}", line_depth, 1 << turn % 3),
            format("hopper tile_k={}", 64 << turn % 3)}) {
        rows.emplace_back(problem, format("{} tile_n=8 swap=1 scale_sums={}", tile, int(packing.scale_type == f32)));
      }
    }
  }
  return rows;
}

Problem with_random_packing(Problem problem, Type codes, Random& random) {
  Packing packing{.group_size = pick<int>(random, {0, 16, 32, 32, 64, 128, 128, 256})};
  std::vector<Type> scales{problem.a.type, Type::f16, Type::bf16, Type::f32};
  if (!is_packed_integer(codes)) scales.insert(scales.end(), 3, Type::e8m0);
  if (codes == Type::packed_fp4) scales.insert(scales.end(), 3, Type::e4m3);
  packing.scale_type = pick(random, scales);
  packing.zero_points = is_packed_integer(codes) && packing.group_size != 0 && random() % 2 == 0;
  packing.act_order = random() % 5 == 0;
  if (packing.act_order) packing.k_padding = pick<int>(random, {0, 0, 5, 80});
  problem.b = {.type = codes, .packing = packing};
  problem.compute = Compute::f32;
  if (random() % 2 == 0) problem.m = pick<int64_t>(random, {1, 5, 8, 16, 40});
  if (random() % 4 != 0) problem.k = round_up(problem.k, 8), problem.a.k_major = true;
  if (random() % 3 == 0) {
    problem.grouping = pick<Grouping>(random, {Grouping::m, Grouping::m, Grouping::masked});
    problem.groups = 4, problem.batch = 1;
    problem.gather = problem.grouping == Grouping::m && problem.a.k_major && random() % 2 == 0;
  }
  if (random() % 3 == 0) {
    problem.gate = Gate(1 + random() % 4), problem.gate_order = GateOrder(random() % 2);
    problem.n = round_up(problem.n, 2);
    problem.reads_c = false, problem.activation = Activation::none;
  }
  return normalised(problem);
}

}  // namespace gemmtune::test
