// The host side of kernels/packed/packed_mma.cu.
#include <algorithm>

#include "catalog/packed.hpp"
#include "catalog/pipeline.hpp"
#include "catalog/tensor_cores.hpp"

namespace gemmtune::catalog {
namespace {

constexpr std::string_view names[] = {"tile_m",    "tile_n",     "tile_k",   "stages",      "warps_m",
                                      "warps_n",   "warps_k",    "swap",     "repack_a",    "scale_sums",
                                      "cluster_k", "split_k",    "stream_k", "store",       "group",
                                      "along_n",   "team_tiles", "prefetch", "late_trigger"};
constexpr InputTypes inputs[] = {packed_inputs};

// Warps that stand side by side would each dequantise the same weights, so only the widest tiles have them.
constexpr WarpGrid grids[] = {
    {256, 128, 4, 2, 1}, {128, 128, 4, 1, 1}, {256, 64, 4, 1, 1}, {256, 64, 8, 1, 1}, {128, 64, 4, 1, 1},
    {128, 64, 2, 1, 2},  {64, 64, 2, 1, 2},   {64, 64, 4, 1, 1},  {128, 48, 4, 1, 1}, {64, 48, 2, 1, 2},
    {128, 32, 4, 1, 1},  {128, 32, 2, 1, 2},  {64, 32, 2, 1, 2},  {32, 32, 1, 1, 4},  {128, 16, 4, 1, 1},
    {128, 16, 2, 1, 2},  {64, 16, 2, 1, 2},   {64, 16, 1, 1, 4},  {32, 16, 1, 1, 4},  {16, 16, 1, 1, 4},
    {128, 8, 4, 1, 1},   {64, 8, 2, 1, 2},    {32, 8, 1, 1, 4},   {16, 8, 1, 1, 4},
};

WarpMath math_of(const Problem& view, const Parameters& parameters) {
  const int sums = warp_m(parameters) * warp_n(parameters) / 32,
            fragments = (warp_m(parameters) + warp_n(parameters)) / 4;
  // A warp reads 32 bytes of codes at a time, which are at least two steps.
  return {.step_bytes = 16,
          .registers = sums * (1 + parameters.scale_sums) + 2 * fragments +
                       dequantising_registers(view, warp_m(parameters) / 16)};
}

void candidates(const Device& device, const Problem& problem, std::vector<Parameters>& out) {
  // wgmma wins once the tensor cores matter, if it can read A.
  const Problem view = kernel_view(problem, {});
  if (device.has("wgmma.f16") && view.m > 64 && view.a.alignment == max_alignment) return;
  const auto first = std::ssize(out);
  for (const Parameters& base : dequantising_choices(device, problem)) {
    const Problem base_view = kernel_view(problem, base);
    for (const WarpGrid& grid : grids) {
      if (!reads_weights_again(base_view, grid.tile_n)) add_pipelines(device, problem, base, grid, math_of, out);
    }
  }
  // With a few rows, all that counts is to read whole cache lines of codes, and each word of scales only once.
  const int least_depth = view.m <= 16 ? 128 * values_per_element(problem.b.type) : 0;
  const auto too_shallow = [&](const Parameters& parameters) { return parameters.tile_k < least_depth; };
  out.erase(std::remove_if(out.begin() + first, out.end(), too_shallow), out.end());
}

Refusal check(const Device& device, const Problem& problem, const Parameters& parameters) {
  if (const Refusal refusal = check_dequantising(problem, parameters); !refusal.empty()) return refusal;
  if (packing_config(problem, parameters).act_order && !problem.a.k_major) {
    return "without repack_a, act_order needs an A that is not transposed";
  }
  return check_pipeline(device, problem, parameters, math_of);
}

Estimate estimate(const Device& device, const Problem& problem, const Parameters& parameters) {
  const Problem view = kernel_view(problem, parameters);
  const double fragment_bytes = parameters.tile_m * parameters.warps_n * line_bytes(view.a, parameters.tile_k) +
                                parameters.tile_n * parameters.warps_m * line_bytes(view.b, parameters.tile_k);
  const double stage_bytes = parameters.tile_m * line_bytes(view.a, parameters.tile_k) +
                             parameters.tile_n * line_bytes(view.b, parameters.tile_k);
  // Each warp's loop, an ldmatrix for each 512 bytes, and a copy with its address and test for each 512.
  constexpr double per_copy = 4.5;
  const double of_loop = is_grouped(view) ? 72 : 60;
  const double others = of_loop * warps(parameters) + (fragment_bytes + per_copy * stage_bytes) / 512;
  return estimate_pipeline(device, problem, parameters, math_of,
                           {.peak_tflops = mma_sync_peak(device, as_multiplied(view), false),
                            .shared_bytes = fragment_bytes,
                            .dequantising = dequantising_cost(view, parameters, others)});
}

Program program(const Device& device, const Problem& problem, const Parameters& parameters) {
  const auto [pipeline, launch, definitions] =
      pipeline_program(device, problem, parameters, math_of, packed_mma_kernel);
  return make_program(packed_mma_kernel.path, device, config_text(pipeline), launch,
                      definitions + mma_definition(device, as_multiplied(kernel_view(problem, parameters)), false));
}

}  // namespace

const Kernel packed_mma_kernel{
    "packed_mma", "packed/packed_mma.cu", names, {inputs, shared_options}, candidates, check, estimate, program, "mma"};

}  // namespace gemmtune::catalog
