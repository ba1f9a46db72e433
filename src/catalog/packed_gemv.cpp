// The host side of kernels/packed/packed_gemv.cu.
#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "catalog/cost.hpp"
#include "catalog/packed.hpp"
#include "catalog/tensor_cores.hpp"
#include "packed/config.h"

namespace gemmtune::catalog {
namespace {

constexpr std::string_view names[] = {"tile_m",     "tile_n",    "tile_k",   "warps_k",     "swap",  "repack_a",
                                      "scale_sums", "cluster_k", "split_k",  "stream_k",    "group", "along_n",
                                      "team_tiles", "l2_hints",  "prefetch", "late_trigger"};
constexpr InputTypes inputs[] = {packed_inputs};

constexpr int columns = 8;    // of one MMA
constexpr int gate_run = 16;  // a gate's halves take turns at every strip
constexpr int max_registers = 255;

// One cache line of codes.
int block_depth(Type codes) { return 128 * values_per_element(codes); }

struct Block {
  Problem view;
  kernel::FormConfig form;
  Strips strips;
  int threads, cluster_sums_offset, smem_bytes, registers, per_sm;
};

Block make_block(const Device& device, const Problem& problem, const Parameters& parameters) {
  Block block{.view = kernel_view(problem, parameters),
              .form = make_form(problem, parameters, gate_run),
              .strips = {parameters.tile_m / 16, columns},
              .threads = 32 * parameters.warps_k};
  block.cluster_sums_offset = (parameters.warps_k - 1) * parameters.tile_m * columns * sum_bytes(block.view);
  block.smem_bytes = block.cluster_sums_offset + cluster_sum_bytes(block.view, parameters, 1);
  // For each of a lane's lines: its codes, its entries, its sums and its addresses.
  const Packing& packing = problem.b.packing;
  const int entries = packing.group_size == 0 ? 0 : std::max(parameters.tile_k / 4 / packing.group_size, 2);
  const int per_line = 8 + entries * (1 + packing.zero_points) + 2 * (1 + parameters.scale_sums) + 8;
  constexpr int other_registers = 56;
  block.registers = parameters.tile_m / 8 * per_line + parameters.tile_k / 8 + other_registers;
  block.per_sm =
      std::clamp(device.registers_per_sm / static_cast<int>(round_up(block.registers, 8)) / block.threads, 1, 16);
  return block;
}

void candidates(const Device& device, const Problem& problem, std::vector<Parameters>& out) {
  const Problem batch = as_batch(problem);
  if (batch.m > columns) return;
  for (Parameters base : dequantising_choices(device, problem)) {
    base.tile_n = columns;
    base.tile_k = block_depth(problem.b.type);
    for (base.tile_m = 16; base.tile_m <= 64; base.tile_m *= 2) {
      for (base.warps_k = 1; base.warps_k <= 8 && base.warps_k < 2 * ceil_div(problem.k, base.tile_k);
           base.warps_k *= 2) {
        const Block block = make_block(device, problem, base);
        add_schedules(device, block.view, base, block.per_sm, out);
      }
    }
  }
}

Refusal check(const Device& device, const Problem& problem, const Parameters& parameters) {
  if (const Refusal refusal = check_dequantising(problem, parameters); !refusal.empty()) return refusal;
  if (!device.has("cp.async")) return "its MMA needs Ampere or later";
  const Type codes = problem.b.type;
  if (parameters.tile_m % 16 != 0 || parameters.tile_n != columns || parameters.tile_k != block_depth(codes)) {
    return "the tile must be a multiple of 16 lines, by 8 activations, by 128 bytes of codes";
  }
  if (!std::has_single_bit(unsigned(parameters.warps_k))) return "a block must have 1, 2, 4 or 8 warps";
  const Block block = make_block(device, problem, parameters);
  const Problem& view = block.view;
  if (!view.b.k_major || view.b.alignment < max_alignment || view.k % 8 != 0) {
    return "the rows of A must be contiguous, and begin and end on 16 bytes";
  }
  const int round_depth = parameters.tile_k / (codes == Type::packed_fp4 ? 1 : 2);
  if (parameters.scale_sums && problem.b.packing.group_size < round_depth) {
    return "with scale_sums, one MMA would add up several groups";
  }
  if (block.registers > max_registers) return "its loads would not fit in registers";
  const Refusal of_form = check_form(view, parameters, block.form, parameters.tile_m, columns);
  if (!of_form.empty()) return of_form;
  return check_tiling(device, problem, parameters, make_tiling(device, view, parameters, block.per_sm));
}

Estimate estimate(const Device& device, const Problem& problem, const Parameters& parameters) {
  const Block block = make_block(device, problem, parameters);
  const Tiling tiling = make_tiling(device, block.view, parameters, block.per_sm);
  const double blocks_each = double(tiling.k_blocks) / (parameters.cluster_k * parameters.split_k);
  // A warp has nothing in flight while it multiplies.
  constexpr double loading_share = 0.7;
  // The loop and the loads of activations, and the loads of each strip.
  const double other_instructions = 30 + 16 * block.strips.count;
  return estimate_tiled(device, problem, parameters, tiling,
                        {.peak_tflops = mma_sync_peak(device, as_multiplied(block.view), false),
                         .pipe_share = 1,
                         .dequantising = dequantising_cost(block.view, parameters, other_instructions),
                         .loads_in_flight = loading_share * std::min<double>(parameters.warps_k, blocks_each) + 0.5,
                         .strips = block.strips,
                         .cp_async = true});
}

Program program(const Device& device, const Problem& problem, const Parameters& parameters) {
  const Block block = make_block(device, problem, parameters);
  const BlockFacts facts{.strips = block.strips, .threads = block.threads, .blocks_per_sm = block.per_sm};
  const kernel::PackedGemvConfig config{.tile = tile_config(problem, parameters, facts),
                                        .cluster_sums_offset = block.cluster_sums_offset};
  return make_program(packed_gemv_kernel.path, device, config_text(config),
                      {.entry = "gemmtune_packed_gemv",
                       .threads = block.threads,
                       .smem_bytes = block.smem_bytes,
                       .tile_rows = parameters.tile_m,
                       .tile_columns = columns,
                       .blocks_per_sm = block.per_sm,
                       .sum_shares = 1},
                      form_definition(block.form) + mma_definition(device, as_multiplied(block.view), false));
}

}  // namespace

const Kernel packed_gemv_kernel{
    "packed_gemv", "packed/packed_gemv.cu", names, {inputs, shared_options}, candidates, check, estimate, program,
    "mma"};

}  // namespace gemmtune::catalog
