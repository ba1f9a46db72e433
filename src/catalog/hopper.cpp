// The host side of kernels/hopper/hopper.cu.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "catalog/packed.hpp"
#include "catalog/repack.hpp"
#include "catalog/tensor_cores.hpp"
#include "catalog/warp_specialised.hpp"
#include "hopper/config.h"

namespace gemmtune::catalog {
namespace {

constexpr std::string_view names[] = {
    "tile_m",        "tile_n",     "tile_k",   "stages",       "consumers",  "ping_pong", "cluster_m",
    "cluster_n",     "swap",       "repack_a", "repack_b",     "convert",    "store",     "split_k",
    "store_buffers", "cluster_k",  "stream_k", "group",        "along_n",    "sms",       "l2_hints",
    "l2_promotion",  "team_tiles", "prefetch", "late_trigger", "store_wide", "box_m",     "scale_sums"};
constexpr InputTypes inputs[] = {f16_inputs, bf16_inputs,   tf32_inputs, fp8_inputs,   int8_inputs,
                                 fp4_inputs, tf32x3_inputs, mx_inputs,   packed_inputs};

// What the accumulators and their companions may take of a consumer's registers: of 232, of 160 when there are three
// consumers, or of 168 with two blocks an SM.
constexpr int max_data_registers = 200, max_data_registers_of_three = 128, max_data_registers_when_paired = 112;
// ptxas fits each wgmma into the registers that a thread starts with, which are 128 when there are three consumers.
constexpr int max_width_of_three = 192;

struct Block : RingBlock {
  int sharers;  // the consumers that work on one tile
  int box_m;
  bool register_a;
  int batch_steps;  // of packed weights
  int data_registers, register_limit;
};

// What an epilogue needs beyond a plain one, going by the widths at which ptxas begins to spill.
int epilogue_registers(const Problem& problem) {
  const int scale_vectors = (problem.a.scale == Scale::vector) + (problem.b.scale == Scale::vector);
  return 48 * problem.reads_c + 12 * scale_vectors + 8 * (problem.bias != Bias::none) +
         16 * (problem.activation > Activation::relu || is_gated(problem)) + 8 * is_grouped(problem);
}

int register_limit(const Parameters& parameters, bool paired) {
  if (paired) return max_data_registers_when_paired;
  return parameters.consumers == 3 ? max_data_registers_of_three : max_data_registers;
}

// Two batches of dequantised fragments are in registers at once. A longer batch spends less on ordering its MMAs.
void count_packed_registers(const Device& device, const Parameters& parameters, Block& block) {
  const int steps = parameters.tile_k / 16, strips = block.strips.count;
  const int others =
      strips * (1 + parameters.scale_sums) * parameters.tile_n / 2 + dequantising_registers(block.view, strips);
  const int lent_to_producer = block.view.gather ? 8 : 0;
  const auto with_batch = [&](int batch) {
    return others + 2 * batch * 4 * strips + (splits_k(parameters) ? 32 : 0) + lent_to_producer;
  };
  // The longest batch must not cost the SM its second block.
  const int room = register_limit(parameters, parameters.consumers == 1 && fits_twice(device, block));
  const bool roomy = strips == 1 && with_batch(8) + epilogue_registers(block.view) <= room;
  const int longest = parameters.scale_sums ? group_steps(block.view, steps) : steps / 2;
  block.batch_steps = std::min(longest, others > 96 ? 2 : (roomy ? 8 : 4));
  block.data_registers = with_batch(block.batch_steps);
}

Block make_block(const Device& device, const Problem& problem, const Parameters& parameters) {
  // A gate's halves fill the two halves of a consumer's columns, or its two strips.
  const int gate_run = parameters.swap ? 64 : parameters.tile_n / 2;
  Block block{{.view = kernel_view(problem, parameters), .form = make_form(problem, parameters, gate_run)}};
  const Problem& view = block.view;
  block.sharers = parameters.ping_pong ? 1 : parameters.consumers;
  block.box_m = parameters.box_m == 0 ? parameters.tile_m : parameters.box_m;
  block.threads = parameters.consumers == 1 ? 160 : 128 * (parameters.consumers + 1);
  block.finishing_warps = 4 * parameters.consumers;
  block.tile_warps = 4 * block.sharers;
  const bool packed = is_packed(view.a.type);
  block.register_a = packed || (!is_half(view.a.type) && !view.a.k_major);
  block.promotes = needs_promotion(view);
  const int depth_bytes = parameters.tile_k * bytes(view.b.type), strips = parameters.tile_m / block.sharers / 64;
  block.strips = {strips, parameters.tile_n, block.register_a && bytes(view.b.type) == 1};
  // wgmma reads the whole tile's rows of A's last panel, which must stay within the stage.
  block.stage_bytes = block.box_m * (packed ? bytes_of(parameters.tile_k, view.a.type) : depth_bytes) +
                      std::max(parameters.tile_n * depth_bytes, (parameters.tile_m - block.box_m) * 128);
  lay_out(problem, parameters, block);
  block.data_registers = (strips + block.promotes) * parameters.tile_n / 2 +
                         (block.register_a ? strips * depth_bytes / 8 + 8 : 0) +
                         column_scale_registers(view, block.form, parameters.tile_n) + (splits_k(parameters) ? 32 : 0);
  if (packed) count_packed_registers(device, parameters, block);
  const bool paired =
      parameters.consumers == 1 && block.data_registers <= max_data_registers_when_paired && fits_twice(device, block);
  block.per_sm = paired ? 2 : 1;
  block.register_limit = register_limit(parameters, paired);
  return block;
}

InputTile tile_a(const Parameters& parameters, const Block& block) { return {block.box_m, parameters.cluster_n}; }
InputTile tile_b(const Parameters& parameters) { return {parameters.tile_n, parameters.cluster_m}; }

int spare_registers(const Block& block) {
  return block.register_limit - block.data_registers - epilogue_registers(block.view);
}

Refusal check_operands(const Device& device, const Problem& problem, const Parameters& parameters) {
  if (!device.has("wgmma.f16")) return "the device has no wgmma";
  const Problem view = kernel_view(problem, parameters);
  if (has_own_scales(view.a.type)) return "wgmma takes this type only after convert";
  if (has_packed_input(view) || parameters.scale_sums) {
    const Refusal refusal = check_dequantising(problem, parameters);
    return refusal.empty() ? check_tma_inputs(view) : refusal;
  }
  if (view.compute == Compute::tf32x3 && (!parameters.convert || !is_native(view.layout()))) {
    return "wgmma takes tf32x3 only after convert, and K-major";
  }
  if (const Refusal refusal = check_tma_inputs(view); !refusal.empty()) return refusal;
  if (!is_half(view.a.type) && !view.b.k_major) return "wgmma takes an 8-bit or tf32 B only K-major";
  return {};
}

Refusal check_cluster(const Parameters& parameters, const Block& block) {
  const int multicast = parameters.cluster_m * parameters.cluster_n;
  if (multicast == 3 || multicast > 4) return "a multicast cluster has two or four blocks";
  if (block.box_m % (8 * parameters.cluster_n) != 0 || parameters.tile_n % (8 * parameters.cluster_m) != 0) {
    return "each block must load a multiple of 8 lines of an operand";
  }
  if (parameters.cluster_k > 1 && (multicast > 1 || parameters.ping_pong)) {
    return "cluster_k goes with neither multicast nor ping_pong";
  }
  return {};
}

Refusal check_geometry(const Parameters& parameters, const Block& block) {
  const Problem& view = block.view;
  const int tile_n = parameters.tile_n, depth_bytes = parameters.tile_k * bytes(view.a.type);
  if (parameters.ping_pong && parameters.consumers != 2) return "ping_pong needs two consumers";
  if (parameters.tile_m % (64 * block.sharers) != 0 || block.strips.count > 3) {
    return "a consumer must have 64, 128 or 192 rows";
  }
  if (tile_n % 8 != 0 || (is_int8(view.a.type) && tile_n > 32 && tile_n % 16 != 0)) return "wgmma has no such width";
  if (tile_n % 16 != 0 && !view.b.k_major) return "tile_n must be a multiple of 16 when B is not K-major";
  if (parameters.box_m != 0 && (parameters.tile_m != 64 || view.m > parameters.box_m || !view.a.k_major)) {
    return "box_m needs a tile_m of 64, and a K-major A with no more rows than the box";
  }
  if (is_packed(view.a.type)) {
    const bool fits = parameters.tile_k == 64 || parameters.tile_k == 128 || parameters.tile_k == 256;
    if (!fits || parameters.box_m != 0) return "packed weights need a tile_k of 64, 128 or 256, and no box_m";
  } else if (depth_bytes != 128 && depth_bytes != 256) {
    return "tile_k must be 128 or 256 bytes";
  }
  if (view.compute == Compute::tf32x3 && parameters.tile_k != 2 * kernel::split_run) {
    return "tile_k must be 64 for tf32x3: 32 high parts and their low parts";
  }
  for (const Refusal refusal : {check_promotion(block.promotes, parameters.tile_k), check_cluster(parameters, block)}) {
    if (!refusal.empty()) return refusal;
  }
  const Refusal of_form = check_ring_form(parameters, block, tile_a(parameters, block), tile_b(parameters), 64);
  if (!of_form.empty()) return of_form;
  if (block.data_registers > block.register_limit || (parameters.consumers == 3 && tile_n > max_width_of_three)) {
    return "it needs more registers than a consumer has";
  }
  return {};
}

Refusal check(const Device& device, const Problem& problem, const Parameters& parameters) {
  const Block block = make_block(device, problem, parameters);
  for (const Refusal refusal : {check_operands(device, problem, parameters), check_geometry(parameters, block)}) {
    if (!refusal.empty()) return refusal;
  }
  return check_ring(device, problem, parameters, block);
}

// Multicast pays for a large tile, and for a short operand that every tile reads beside the weights that it streams.
void add_clusters(const Device& device, const Block& block, Parameters base, std::vector<Parameters>& out) {
  const int64_t tiles_m = ceil_div(block.view.m, base.tile_m), tiles_n = ceil_div(block.view.n, base.tile_n);
  const bool large = block.per_sm == 1 && std::min(block.box_m, base.tile_n) >= 64;
  const bool shares_a = large || (tiles_m == 1 && block.box_m >= 32),
             shares_b = large || (tiles_n == 1 && base.tile_n >= 32);
  for (const auto& [down, across] : {std::pair{2, 1}, {1, 2}, {4, 1}, {1, 4}, {2, 2}}) {
    if ((down > 1 && (!shares_b || tiles_m < down)) || (across > 1 && (!shares_a || tiles_n < across))) continue;
    base.cluster_m = down;
    base.cluster_n = across;
    if (check_cluster(base, block).empty()) add_schedules(device, block.view, base, block.per_sm, out);
  }
}

void add_tile(const Device& device, const Problem& problem, Parameters base, std::vector<Parameters>& out) {
  const Block unfilled = make_block(device, problem, base);
  if (!check_geometry(base, unfilled).empty()) return;
  base.store = kernel::tma_store;
  const int most_buffers = make_chunks(problem, base, unfilled.strips).count;
  const auto add = [&](const Block& block) {
    add_schedules(device, block.view, base, block.per_sm, out);
    add_clusters(device, block, base, out);
  };
  for (const int per_sm : {1, 2}) {
    const int smem_bytes = shared_memory_for(device, per_sm);
    fill_shared_memory(device, problem, unfilled, smem_bytes, max_stages, most_buffers, base);
    const Block block = make_block(device, problem, base);
    if (base.stages < 3 || block.per_sm < per_sm) return;
    const Tiling tiling = make_tiling(device, block.view, base, block.per_sm);
    const bool several_waves = tiling.tiles > tiling.workers;
    if (base.ping_pong && !several_waves) return;  // the second consumer would have no turn
    add(block);
    if (block.per_sm > 1) return;
    // A tile that is staged whole is stored while the next is multiplied, which may be worth a stage.
    if (several_waves && base.store == kernel::tma_store && base.store_buffers < most_buffers && base.stages > 3) {
      fill_shared_memory(device, problem, unfilled, smem_bytes, base.stages - 1, most_buffers, base);
      if (base.store_buffers == most_buffers) add(make_block(device, problem, base));
    }
  }
}

// The next narrower tile covers n with as many, and this one has no advantage in its stores or block scales.
bool is_needlessly_wide(const Problem& view, int tile_n, int step) {
  return tile_n > 64 && tile_n % (is_block(view.b.scale) ? 16 : 64) != 0 &&
         ceil_div(view.n, tile_n) == ceil_div(view.n, tile_n - step);
}

void add_tiles(const Device& device, const Problem& problem, Parameters base, std::vector<Parameters>& out) {
  struct Rows {
    int tile_m, consumers, ping_pong;
  };
  constexpr Rows shapes[] = {{64, 1, 0}, {128, 2, 0}, {192, 3, 0}, {256, 2, 0},
                             {64, 2, 1}, {128, 2, 1}, {192, 2, 1}, {128, 1, 0}};
  const Problem view = kernel_view(problem, base);
  // A narrow panel multiplies the copies of a B that is not K-major.
  const int width_step = !view.b.k_major ? (view.n < 64 ? 16 : 64) : is_gated(view) && !base.swap ? 16 : 8;
  // Integers have only every second width above 32.
  const int64_t widest = std::min<int64_t>(
      round_up(view.n, is_int8(view.a.type) && view.n > 32 ? std::max(width_step, 16) : width_step), 256);
  if (view.m <= 56 && view.a.k_major && !is_grouped(view) && !is_packed(view.a.type))
    base.box_m = static_cast<int>(round_up(view.m, 8));
  for (const Rows& rows : shapes) {
    // The last shape is the slimmest that has a strip for each half of a gate. It also halves what a decode spends on
    // the loop for each packed weight.
    const bool is_last = &rows == std::end(shapes) - 1;
    const bool needs_last = (base.swap && gates_halves(view)) || (is_packed(view.a.type) && view.n <= 32);
    if (is_last ? !needs_last : rows.tile_m - 64 >= view.m) continue;
    base.tile_m = rows.tile_m;
    base.consumers = rows.consumers;
    base.ping_pong = rows.ping_pong;
    for (base.tile_n = std::min(width_step, 16); base.tile_n <= widest;
         base.tile_n += base.tile_n < 64 ? std::min(width_step, 16) : width_step) {
      if (is_needlessly_wide(view, base.tile_n, is_int8(view.a.type) ? std::max(width_step, 16) : width_step)) continue;
      if (is_packed(view.a.type)) {
        if (reads_weights_again(view, base.tile_n)) continue;
        // A narrow tile needs long rows of codes to stream them, and a wide one has little room for activations.
        const int shallowest = base.tile_n > 64 ? 64 : base.tile_n > 32 ? 128 : 128 * values_per_element(view.a.type);
        for (base.tile_k = shallowest; base.tile_k <= std::min(2 * shallowest, 256); base.tile_k *= 2)
          add_tile(device, problem, base, out);
        continue;
      }
      base.tile_k = 128 / bytes(view.a.type);
      add_tile(device, problem, base, out);
      base.tile_k *= 2;
      const bool slim = (base.box_m == 0 ? base.tile_m : base.box_m) + base.tile_n <= 128;
      if (slim || splits_operands(problem, base)) add_tile(device, problem, base, out);
    }
  }
}

void candidates(const Device& device, const Problem& problem, std::vector<Parameters>& out) {
  const ptrdiff_t first = std::ssize(out);
  std::vector<Parameters> repacks = repack_choices(device, problem, !is_half(problem.a.type));
  if (problem.compute == Compute::tf32x3 && !is_grouped(problem))
    repacks = {{.repack_a = repack_k_major, .repack_b = repack_k_major, .convert = 1}};
  for (Parameters base : repacks) {
    if (has_packed_input(problem) && !base.convert) continue;
    base.store_wide = 1;
    const bool readable = check_operands(device, problem, base).empty();
    if (readable) add_tiles(device, problem, base, out);
    // Swapping lets the tile's finely graded side lie along m, or moves an operand that is not K-major to A.
    base.swap = 1;
    const int64_t rows = as_batch(problem).m;
    const bool helps = (rows < problem.n && rows <= 1024) || !readable;
    if (helps && check_operands(device, problem, base).empty()) add_tiles(device, problem, base, out);
  }
  for (Parameters base : dequantising_choices(device, problem)) {
    base.store_wide = 1;
    if (check_operands(device, problem, base).empty()) add_tiles(device, problem, base, out);
  }
  // These stay legal, because a record of an earlier release may hold one.
  if (epilogue_registers(problem) == 0) return;
  const auto spills = [&](const Parameters& parameters) {
    return spare_registers(make_block(device, problem, parameters)) < 0;
  };
  out.erase(std::remove_if(out.begin() + first, out.end(), spills), out.end());
}

// For a K block of packed weights, each warp turns the ring, forms a descriptor for each step, orders each batch, and
// loads 512 bytes of codes at a time.
double loop_instructions(const Parameters& parameters, const Block& block) {
  constexpr double per_batch = 2;
  // Gathered rows need a fence, and turns take some of the ring out of the uniform registers.
  const double of_ring = 18 + 6 * block.view.gather + parameters.ping_pong;
  const double steps = parameters.tile_k / 16.0;
  return block.tile_warps * (of_ring + steps + per_batch * steps / block.batch_steps) +
         parameters.tile_m * line_bytes(block.view.a, parameters.tile_k) / 512;
}

Estimate estimate(const Device& device, const Problem& problem, const Parameters& parameters) {
  // A lone warpgroup leaves gaps between its K blocks, and long ones when it must drain the tensor core after each.
  constexpr double lone_share = 0.93, lone_draining_share = 0.55, draining_share = 0.85, handshake_clocks = 16;
  const Block block = make_block(device, problem, parameters);
  const bool packed = is_packed(block.view.a.type), lone = block.sharers == 1;
  const bool drains = packed ? parameters.scale_sums != 0 : block.register_a || block.promotes;
  // Every 64 rows read all of B again.
  // A K block of split operands has half its depth in values, and takes three MMAs for each.
  const bool split = splits_operands(problem, parameters);
  const double bytes_read = parameters.tile_m * line_bytes(block.view.a, parameters.tile_k) +
                            parameters.tile_m / 64.0 * parameters.tile_n * line_bytes(block.view.b, parameters.tile_k);
  return estimate_ring(
      device, problem, parameters, block,
      {.peak_tflops = tensor_peak(device, block.view, false) * (split ? 2 : 1) * (drains ? draining_share : 1),
       .pipe_share = !lone    ? 1
                     : drains ? lone_draining_share
                              : lone_share,
       .shared_bytes = bytes_read * (split ? 1.5 : 1),
       .issue_clocks = handshake_clocks * parameters.cluster_m * parameters.cluster_n,
       .dequantising =
           packed ? dequantising_cost(block.view, parameters, loop_instructions(parameters, block)) : Dequantising{},
       .hides_epilogue = parameters.ping_pong != 0});
}

Program program(const Device& device, const Problem& problem, const Parameters& parameters) {
  const Block block = make_block(device, problem, parameters);
  const kernel::HopperConfig config{.tile = ring_tile_config(problem, parameters, block, spare_registers(block)),
                                    .ring = block.ring,
                                    .consumers = parameters.consumers,
                                    .ping_pong = parameters.ping_pong != 0,
                                    .cluster_m = parameters.cluster_m,
                                    .cluster_n = parameters.cluster_n,
                                    .box_m = block.box_m,
                                    .register_a = block.register_a,
                                    .split_operands = splits_operands(problem, parameters),
                                    .batch_steps = block.batch_steps};
  Launch launch = ring_launch(hopper_kernel, parameters, block);
  launch.maps =
      operand_boxes(problem, parameters, block.form, block.strips, tile_a(parameters, block), tile_b(parameters));
  return make_program(
      hopper_kernel.path, device, config_text(config), std::move(launch),
      form_definition(block.form) + wgmma_definition(as_multiplied(block.view), parameters.tile_n, block.register_a));
}

}  // namespace

const Kernel hopper_kernel{
    "hopper", "hopper/hopper.cu", names, {inputs, mapped_options}, candidates, check, estimate, program, "wgmma"};

}  // namespace gemmtune::catalog
