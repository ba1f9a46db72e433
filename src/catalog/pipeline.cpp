#include "catalog/pipeline.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "catalog/blackwell_cards.hpp"
#include "catalog/store.hpp"

namespace gemmtune::catalog {
namespace {

constexpr int max_registers = 255;
constexpr int address_registers = 44;   // loaders, tile offsets and the loop
constexpr int uncounted_registers = 8;  // by which the compiler may pass the count

bool is_power_of_two(int value) { return std::has_single_bit(static_cast<unsigned>(value)); }

// Below 4 bytes the loader moves single elements.
int load_bytes(const Operand& operand) { return operand.alignment >= 4 ? operand.alignment : bytes(operand.type); }

// The loads that one thread makes for a K block of `lines`.
int loads_per_thread(const Operand& operand, const Parameters& parameters, int lines) {
  return static_cast<int>(ceil_div(int64_t{lines} * bytes_of(parameters.tile_k, operand.type),
                                   int64_t{load_bytes(operand)} * 32 * warps(parameters)));
}

struct Block {
  Problem view;
  kernel::FormConfig form;
  WarpMath math;
  Strips strips;
  int scale_bytes, stage_bytes, warp_sums_offset, cluster_sums_offset, smem_bytes, registers, per_sm;
};

Block make_block(const Device& device, const Problem& problem, const Parameters& parameters, MathOf math_of) {
  Block block{.view = kernel_view(problem, parameters), .form = make_form(problem, parameters, pipeline_gate_run)};
  const Problem& view = block.view;
  block.math = math_of(view, parameters);
  block.strips = {warp_m(parameters) / 16, warp_n(parameters), block.math.interleaves && !view.a.k_major,
                  block.math.interleaves && !view.b.k_major};
  // The next stage must begin on the first bank again.
  block.scale_bytes =
      static_cast<int>(round_up(block_scale_bytes(view, parameters, block.form, warp_n(parameters)), 128));
  block.stage_bytes = parameters.tile_m * bytes_of(parameters.tile_k, view.a.type) +
                      parameters.tile_n * bytes_of(parameters.tile_k, view.b.type) + block.math.scale_bytes +
                      block.scale_bytes;
  const int shares = parameters.warps_m * parameters.warps_n;
  block.warp_sums_offset = shares * staging_bytes(problem, parameters, block.strips);
  block.cluster_sums_offset =
      block.warp_sums_offset + (parameters.warps_k - 1) * parameters.tile_m * parameters.tile_n * sum_bytes(view);
  block.smem_bytes = std::max(parameters.stages * block.stage_bytes,
                              block.cluster_sums_offset + cluster_sum_bytes(view, parameters, shares));
  block.registers = block.math.registers + address_registers;
  for (const auto& [lines, operand] : {std::pair{parameters.tile_m, &view.a}, {parameters.tile_n, &view.b}}) {
    // A copy needs its address. A single element also waits in a register until it is stored.
    const int loads = loads_per_thread(*operand, parameters, lines);
    block.registers += operand->alignment >= 4 ? loads : 2 * loads;
  }
  // A range's state outlives the main loop. It fits the allowance above only beside the plainest loops.
  constexpr int range_registers = 28;
  const bool plain = view.a.k_major && (view.a.type != Type::f64 || view.b.k_major) && !block.math.promotes &&
                     !has_blackwell_kernels(device);
  if (sums_in_workspace(parameters) && !plain) block.registers += range_registers;
  // The walk through the groups outlives the main loop too, and each gathered row has its index.
  constexpr int group_registers = 12;
  if (is_grouped(view)) block.registers += group_registers;
  if (view.gather) {
    block.registers += parameters.swap ? loads_per_thread(view.b, parameters, parameters.tile_n)
                                       : loads_per_thread(view.a, parameters, parameters.tile_m);
  }
  // The compiler is held to this many blocks, so it gets some slack.
  const int threads = 32 * warps(parameters), allowance = std::min<int>(round_up(block.registers + 24, 8), 256);
  block.per_sm =
      std::max(std::min({device.smem_per_sm_bytes / (block.smem_bytes + reserved_smem_bytes),
                         device.registers_per_sm / (allowance * threads), device.threads_per_sm / threads, 4}),
               1);
  return block;
}

Refusal check_geometry(const Problem& view, const Parameters& parameters, const WarpMath& math) {
  if (!is_power_of_two(warps(parameters)) || warps(parameters) > 8) return "a block must have 1, 2, 4 or 8 warps";
  if (parameters.tile_m % (16 * parameters.warps_m) != 0 || parameters.tile_n % (8 * parameters.warps_n) != 0) {
    return "a warp's tile must be a multiple of 16 x 8";
  }
  if ((!view.a.k_major && !is_power_of_two(warp_m(parameters))) ||
      (!view.b.k_major && (!is_power_of_two(warp_n(parameters)) || warp_n(parameters) < 16))) {
    return "a warp's side of an operand that is not K-major must be a power of two, 16 or more";
  }
  const int depth_bytes = bytes_of(parameters.tile_k, view.a.type);
  if (!is_power_of_two(parameters.tile_k) || depth_bytes < 2 * math.step_bytes * parameters.warps_k) {
    return "tile_k must be a power of two that gives each warp two steps or more";
  }
  if (view.a.type == Type::f64 && depth_bytes < 128) return "tile_k must be 16 or more for f64";
  return check_promotion(math.promotes && bytes(view.a.type) <= 2, parameters.tile_k);
}

}  // namespace

void add_pipelines(const Device& device, const Problem& problem, Parameters base, WarpGrid grid, MathOf math_of,
                   std::vector<Parameters>& out) {
  const Problem view = kernel_view(problem, base);
  // Neither a tile that is mostly empty, nor a sliver on a large problem.
  if (grid.tile_m >= std::max<int64_t>(2 * view.m, 32) || grid.tile_n >= std::max<int64_t>(2 * view.n, 32)) return;
  if (std::min(grid.tile_m, grid.tile_n) < 32 && std::min(view.m, view.n) > 64) return;
  base.tile_m = grid.tile_m;
  base.tile_n = grid.tile_n;
  base.warps_m = grid.warps_m;
  base.warps_n = grid.warps_n;
  base.warps_k = grid.warps_k;
  const bool slim = grid.tile_m * grid.tile_n <= 64 * 64;
  // Transposing an 8-bit B leaves the largest warps no register for a stream's state. These stay legal, because a
  // record of an earlier release may hold one.
  const bool crowded = bytes(view.b.type) == 1 && !view.b.k_major && warp_m(base) * warp_n(base) >= 64 * 64;
  const auto spills = [crowded](const Parameters& parameters) { return crowded && parameters.stream_k != 0; };
  for (const int warp_depth_bytes : {32, 64, 128}) {
    base.tile_k = warp_depth_bytes * grid.warps_k / bytes(view.a.type) * values_per_element(view.a.type);
    if (base.tile_k > 512 || !check_geometry(view, base, math_of(view, base)).empty()) continue;
    // Narrow outputs leave half of each sector empty unless they are staged.
    base.store = bytes(problem.d.type) < 4 || problem.d.alignment < 8 ? kernel::staged_store : kernel::direct_store;
    if ((base.swap && grid.tile_n <= 16) ||
        !check_store(device, problem, base, make_block(device, problem, base, math_of).strips).empty()) {
      base.store = kernel::direct_store;
    }
    int previous_per_sm = 0;
    // Only the deepest pipeline at each occupancy.
    for (const int stages : {8, 6, 5, 4, 3, 2}) {
      base.stages = stages;
      const Block block = make_block(device, problem, base, math_of);
      if ((stages > 5 && !slim) || block.smem_bytes > device.smem_per_block_bytes || block.registers > max_registers ||
          block.per_sm == previous_per_sm) {
        continue;
      }
      previous_per_sm = block.per_sm;
      const auto first = std::ssize(out);
      add_schedules(device, view, base, block.per_sm, out);
      out.erase(std::remove_if(out.begin() + first, out.end(), spills), out.end());
    }
  }
}

Refusal check_pipeline(const Device& device, const Problem& problem, const Parameters& parameters, MathOf math_of) {
  if (!device.has("cp.async")) return "the device has no cp.async";
  const Block block = make_block(device, problem, parameters, math_of);
  if (const Refusal refusal = check_geometry(block.view, parameters, block.math); !refusal.empty()) return refusal;
  const Refusal of_form = check_form(block.view, parameters, block.form, warp_m(parameters), warp_n(parameters));
  if (!of_form.empty()) return of_form;
  if (parameters.store == kernel::tma_store) return "it has no TMA store";
  if (const Refusal refusal = check_store(device, problem, parameters, block.strips); !refusal.empty()) return refusal;
  if (block.smem_bytes > device.smem_per_block_bytes) return too_much_shared_memory;
  if (block.registers > max_registers) return "it needs more registers than a thread may have";
  return check_tiling(device, problem, parameters, make_tiling(device, block.view, parameters, block.per_sm));
}

Estimate estimate_pipeline(const Device& device, const Problem& problem, const Parameters& parameters, MathOf math_of,
                           BlockCost cost) {
  // The tensor cores idle at each barrier unless another block's warps fill the gap.
  constexpr double barrier_clocks = 60, clocks_per_copy = 2, clocks_per_element_load = 6;
  const Block block = make_block(device, problem, parameters, math_of);
  const Problem& view = block.view;
  cost.pipe_share = warps(parameters) >= 8 ? 1 : warps(parameters) * 0.22;
  cost.issue_clocks += barrier_clocks / block.per_sm;
  cost.cp_async = true;
  cost.strips = block.strips;
  cost.loads_in_flight = parameters.stages - 1;
  for (const auto& [lines, operand] : {std::pair{parameters.tile_m, &view.a}, {parameters.tile_n, &view.b}}) {
    const int alignment = operand->alignment;
    if (alignment == max_alignment) continue;
    const int loads = loads_per_thread(*operand, parameters, lines);
    cost.issue_clocks += loads * warps(parameters) / 4.0 * (alignment >= 4 ? clocks_per_copy : clocks_per_element_load);
    if (alignment < 4) cost.loads_in_flight = 1;
  }
  return estimate_tiled(device, problem, parameters, make_tiling(device, view, parameters, block.per_sm), cost);
}

PipelineProgram pipeline_program(const Device& device, const Problem& problem, const Parameters& parameters,
                                 MathOf math_of, const Kernel& kernel) {
  const Block block = make_block(device, problem, parameters, math_of);
  const Problem& view = block.view;
  const int threads = 32 * warps(parameters);
  const int allowed = std::min(device.registers_per_sm / (block.per_sm * threads), max_registers);
  const BlockFacts facts{.strips = block.strips,
                         .stage_bytes = block.stage_bytes,
                         .scale_bytes = block.scale_bytes,
                         .threads = threads,
                         .blocks_per_sm = block.per_sm,
                         .promotes = block.math.promotes,
                         .spare_registers = allowed - block.registers - uncounted_registers};
  const auto copy = [](const Operand& operand, Extent extent) {
    const int piece_bytes = load_bytes(operand);
    return kernel::CopyConfig{piece_bytes, extent.columns * bytes(operand.type) % piece_bytes != 0};
  };
  return {.config = {.tile = tile_config(problem, parameters, facts),
                     .warps_m = parameters.warps_m,
                     .warps_n = parameters.warps_n,
                     .warps_k = parameters.warps_k,
                     .copy_a = copy(view.a, stored_a(view)),
                     .copy_b = copy(view.b, stored_b(view)),
                     .warp_sums_offset = block.warp_sums_offset,
                     .cluster_sums_offset = block.cluster_sums_offset},
          .launch = {.entry = format("gemmtune_{}", kernel.name),
                     .threads = threads,
                     .smem_bytes = block.smem_bytes,
                     .tile_rows = parameters.tile_m,
                     .tile_columns = parameters.tile_n,
                     .blocks_per_sm = block.per_sm,
                     .sum_shares = parameters.warps_m * parameters.warps_n},
          .definitions = form_definition(block.form)};
}

}  // namespace gemmtune::catalog
