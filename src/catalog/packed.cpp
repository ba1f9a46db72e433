#include "catalog/packed.hpp"

#include <algorithm>

#include "catalog/repack.hpp"

namespace gemmtune::catalog {
namespace {

// Whether A's type holds every group scale, so that scaling a weight in that type rounds only once.
bool holds_scales(const Problem& problem) {
  const Type scales = problem.b.packing.scale_type;
  return scales == problem.a.type || scales == Type::e4m3 || (scales == Type::e8m0 && problem.a.type == Type::bf16);
}

bool folds_scales(const Operand& weights, Type activations) {
  const Packing& packing = weights.packing;
  return kernel::folds_group_scales(
      weights.type, {.scale_type = packing.scale_type, .zero_points = packing.zero_points}, activations);
}

// For each pair of weights, as in packed/dequantise.cuh.
double instructions_per_pair(const Problem& view, const Parameters& parameters) {
  const bool bf16 = view.b.type == Type::bf16,
             scales_weights = view.a.packing.group_size != 0 && !parameters.scale_sums;
  const double unscaled = is_packed_integer(view.a.type) ? 2.25 : view.a.type == Type::packed_fp8 ? 4.5 : bf16 ? 3 : 5;
  return unscaled + (scales_weights && !folds_scales(view.a, view.b.type));
}

// For the scale and zero point of each group of a line. The groups of one word share some of the work.
double instructions_per_group(const Packing& packing) {
  return (packing.scale_type == Type::e8m0 ? 1.125 : 2) + 2 * packing.zero_points;
}

}  // namespace

kernel::PackingConfig packing_config(const Problem& problem, const Parameters& parameters) {
  if (parameters.convert) return {};
  const Packing& packing = problem.b.packing;
  return {.group_size = packing.group_size,
          .scale_type = packing.scale_type,
          .zero_points = packing.zero_points,
          .act_order = packing.act_order && parameters.repack_a == no_repack,
          .scales_sums = parameters.scale_sums != 0};
}

std::vector<Parameters> dequantising_choices(const Device& device, const Problem& problem) {
  std::vector<Parameters> choices;
  for (Parameters choice : repack_choices(device, problem, false)) {
    choice.swap = 1;
    // Scaling the weights is free if it joins their conversion.
    const int most = folds_scales(problem.b, problem.a.type) ? 0 : 1;
    for (choice.scale_sums = 0; choice.scale_sums <= most; ++choice.scale_sums) {
      if (check_dequantising(problem, choice).empty()) choices.push_back(choice);
    }
  }
  return choices;
}

Refusal check_dequantising(const Problem& problem, const Parameters& parameters) {
  if (!is_packed(problem.b.type)) return "B is not packed weights";
  if (!parameters.swap || parameters.convert) return "packed weights are dequantised in registers only with swap";
  if (problem.b.packing.group_size == 0) return parameters.scale_sums ? "scale_sums needs groups" : "";
  return parameters.scale_sums || holds_scales(problem)
             ? ""
             : "A's type cannot hold the group scales, so it needs scale_sums";
}

int plane_bytes(const Problem& view, const Parameters& parameters) {
  const Packing& packing = view.a.packing;
  if (packing.group_size == 0) return 0;
  const auto rows = [&](int entry_bytes) {
    return std::max(parameters.tile_k * entry_bytes / packing.group_size / 4, 1);
  };
  return 4 * parameters.tile_m * (rows(bytes(packing.scale_type)) + (packing.zero_points ? rows(1) : 0));
}

int group_steps(const Problem& view, int steps) {
  const int size = view.a.packing.group_size;
  return size == 0 ? steps : std::min(size / 16, steps);
}

int dequantising_registers(const Problem& view, int strips) {
  const Packing& packing = view.a.packing;
  return strips * (4 + (packing.group_size != 0 ? 4 : 0) + (packing.zero_points ? 4 : 0)) + 8;
}

Dequantising dequantising_cost(const Problem& view, const Parameters& parameters, double other_instructions) {
  // The integer and 16-bit pipes each take a warp in two clocks, and the work is not split evenly between them.
  constexpr double clocks_per_instruction = 1.25, schedulers = 4;
  const Packing& packing = view.a.packing;
  const double groups = packing.group_size == 0 ? 0 : std::max(1.0, double(parameters.tile_k) / packing.group_size);
  // A warp's instruction serves 8 lines.
  const double lines = parameters.tile_m / 8.0 * parameters.warps_n, pairs = lines * parameters.tile_k / 8;
  const double own = pairs * instructions_per_pair(view, parameters) + lines * groups * instructions_per_group(packing);
  const double of_sums = parameters.scale_sums ? groups * parameters.tile_m * parameters.tile_n / 32 : 0;
  return {.clocks = (own * clocks_per_instruction + of_sums + other_instructions) / schedulers,
          .instructions_per_word = (own + of_sums + other_instructions) / pairs * 16 / format_of(view.a.type).bits};
}

}  // namespace gemmtune::catalog
