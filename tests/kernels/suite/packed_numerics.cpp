// Every code and scale of packed weights, through each way of dequantising. A is the identity, so D is the weights.
#include <cmath>

#include "bench.hpp"
#include "host_packed.hpp"
#include "support/catch.hpp"

using namespace gemmtune;
using namespace gemmtune::test;

namespace {

constexpr int64_t lines = 64, depth = 128;

// To the nearest, and to even.
double rounded_to(Type type, double value) {
  const Precision precision = format_of(type).precision;
  const int place = std::max(value == 0 ? 0 : std::ilogb(value), precision.min_exponent) - precision.fraction_bits;
  return std::ldexp(std::nearbyint(std::ldexp(value, -place)), place);
}

HostOperands identity_times_weights(const Problem& problem, Random& random) {
  HostOperands operands = make_operands(problem, random);
  operands.call.alpha = 1;
  for (int64_t i = 0; i < depth * depth; ++i) {
    write_element(operands.a, i / depth * operands.call.a.ld + i % depth, problem.a.type, i / depth == i % depth);
  }
  for (int64_t line = 0; line < lines; ++line) write_element(operands.scale_b, line, Type::f32, 1);
  for (uint8_t& code : operands.b) {
    if (problem.b.type == Type::packed_fp8) code = random() % 127 | random() % 2 << 7;
  }
  const Type scales = problem.b.packing.scale_type;
  for (int64_t i = 0; i < std::ssize(operands.group_scales) / bytes(scales); ++i) {
    if (bytes(scales) == 1) {
      operands.group_scales[i] = i % (scales == Type::e8m0 ? 129 : 127);
    } else {
      const double scale =
          std::ldexp(double(random() % 4096) - 2048, -10 - int(random() % (scales == Type::bf16 ? 100 : 16)));
      constexpr double largest_bf16_scale = 4 - 0x1p-6;
      write_element(operands.group_scales, i, scales, i % 17 == 0 ? largest_bf16_scale : rounded_to(scales, scale));
    }
  }
  return operands;
}

}  // namespace

TEST_CASE("a packed weight is exact, or is rounded once to the activations' type", "[dequantising]") {
  using enum Type;
  const auto [activations, codes, packing] = GENERATE(table<Type, Type, Packing>({{f16, packed_int4, {32, f16, true}},
                                                                                  {bf16, packed_int8, {32, bf16, true}},
                                                                                  {bf16, packed_int4, {32, bf16}},
                                                                                  {bf16, packed_int8, {16, bf16}},
                                                                                  {bf16, packed_fp4, {32, e8m0}},
                                                                                  {f16, packed_fp4, {16, e4m3}},
                                                                                  {bf16, packed_fp4, {16, e4m3}},
                                                                                  {f16, packed_fp8, {32, e8m0}},
                                                                                  {bf16, packed_fp8, {32, bf16}}}));
  Problem problem = make_problem(depth, lines, depth, activations);
  problem.b = {.type = codes, .packing = packing};
  problem.d.type = f32;
  problem = normalised(problem);
  Random random(1);
  const HostOperands operands = identity_times_weights(problem, random);
  int tried = 0;
  // Both kernels dequantise with the same code, so each card tries one.
  const std::string kernel = device().has("wgmma.f16") ? "hopper swap=1" : "packed_mma swap=1 tile_m=16 tile_n=32";
  for (const bool scales_sums : {false, true}) {
    const Variant variant = parse_variant(format("{} scale_sums={}", kernel, int(scales_sums)));
    if (catalog::check(device(), problem, variant)) continue;
    INFO(name_of({problem, variant}));
    ++tried;
    const Bytes result = run(operands, variant);
    int wrong = 0;
    for (int64_t line = 0; line < lines; ++line) {
      const std::vector<double> weights = packed_line(operands, 0, line);
      for (int64_t k = 0; k < depth; ++k) {
        const double expected = rounded_to(scales_sums ? f32 : activations, weights[k]);
        wrong += read_element(result, k * operands.call.d.ld + line, f32) != expected;
      }
    }
    CHECK(wrong == 0);
  }
  // f16 cannot hold MX's scales.
  CHECK(tried == (activations == f16 && packing.scale_type == e8m0 ? 1 : 2));
}
