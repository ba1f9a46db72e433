#include "catalog/cost.hpp"

#include <algorithm>
#include <cmath>

#include "catalog/panels.hpp"
#include "catalog/repack.hpp"
#include "catalog/traffic.hpp"

namespace gemmtune::catalog {
namespace {

using namespace constants;

double port_us(const Device& device, double bytes) { return bytes / sm_port_bytes / device.clock_mhz; }

// One SM's time to read `bytes` from L2 while all the others do too.
double shared_l2_us(const Device& device, double bytes) {
  if (device.calibration.l2_gbps > 0) return bytes * device.sms / device.calibration.l2_gbps / 1e3;
  return bytes / (device.has("tma") ? l2_bytes_per_sm : older_l2_bytes_per_sm) / device.clock_mhz;
}

// One block's time to finish and store a tile.
struct EpilogueTime {
  double held_us;   // until its warps can go on to another tile
  double whole_us;  // until the last byte has left
};

EpilogueTime epilogue_time(const Device& device, const Problem& problem, const Parameters& parameters, Strips strips) {
  const double rows = double(std::min<int64_t>(parameters.tile_m, parameters.swap ? problem.n : problem.m));
  const double elements = rows * parameters.tile_n / (is_gated(problem) ? 2 : 1);
  const int element_bytes = bytes(problem.d.type), vector_bytes = output_vector_bytes(problem, problem.d);
  const Chunks chunks = make_chunks(problem, parameters, strips);
  // Every store is a pass through L1 for each cache line that it touches.
  double passes = elements * element_bytes / std::min(32 * vector_bytes, chunks.row_bytes);
  if (parameters.store == kernel::direct_store) passes = elements / (vector_bytes > element_bytes ? 8 : 4);
  if (problem.reads_c) passes += elements / 8;
  const double instructions = elements / 32 * (is_gated(problem) ? 20 : problem.activation > Activation::relu ? 16 : 3);
  double clocks = std::max(passes, instructions / 4), left_to_tma = 0;
  if (parameters.store == kernel::tma_store) {
    clocks += store_batch_clocks * chunks.batches;
    left_to_tma = std::min(double(parameters.store_buffers) / chunks.count, 1.0);
  }
  // Biases and scales are in registers by now, and C is in L2.
  const double c_us = problem.reads_c ? l2_latency_us : 0;
  const double warps_us = clocks / device.clock_mhz, drain_us = port_us(device, elements * element_bytes);
  return {c_us + overlapped(warps_us, (1 - left_to_tma) * drain_us), c_us + overlapped(warps_us, drain_us)};
}

// Parking a tile's partial sums, and reading all of them back.
double reduction_us(const Device& device, const Parameters& parameters, const Tiling& tiling) {
  const double tile_us = port_us(device, tiling.tile_sum_bytes);
  const double between_warps = parameters.warps_k > 1 ? parameters.warps_k * tile_us : 0;
  if (tiling.reduction == kernel::cluster_reduction) return between_warps + 2 * l2_latency_us + 1.5 * tile_us;
  if (tiling.ranges == 0) return between_warps;
  const double parts = double(tiling.ranges) / double(tiling.split_tiles()) + (parameters.stream_k ? 1 : 0);
  // A warp has 4 KiB in flight, and about six of them read at once.
  const double reading_us = std::max(parts * tile_us, parts * tiling.tile_sum_bytes / (6 * 4096) * l2_latency_us);
  return between_warps + launch_gap_us(device) + 3 * l2_latency_us + (parameters.stream_k ? 2 : 1) * tile_us +
         reading_us;
}

// Of one input's copy.
double repack_us(const Device& device, const Problem& problem, const Parameters& parameters, const Tiling& tiling,
                 Role input) {
  const double written = repacked_bytes(problem, parameters, input);
  if (written == 0) return 0;
  const double read = written * line_bytes(input == Role::a ? problem.a : problem.b, 32) /
                      line_bytes((input == Role::a) == (parameters.swap == 0) ? tiling.view.a : tiling.view.b, 32);
  return launch_gap_us(device) + memory_latency_us + dram_us(device, read + written);
}

// Each panel of B is copied once. A is copied once for each of those, unless it is one panel.
Estimate estimate_in_panels(const Device& device, const Problem& problem, const Parameters& parameters,
                            const Panels& panels, int blocks_per_sm, const BlockCost& block) {
  const Problem panel = with_sizes(problem, panels.size);
  const Tiling tiling = make_tiling(device, kernel_view(panel, parameters), parameters, blocks_per_sm);
  Estimate estimate = estimate_tiled(device, panel, parameters, tiling, block);
  estimate.time_us -= estimate.repack_us;
  const auto total = double(panels.total()), batches = double(panels.count[axis_batch]);
  for (double* part : {&estimate.time_us, &estimate.math_us, &estimate.l2_us, &estimate.dram_us, &estimate.fixed_us}) {
    *part *= total;
  }
  estimate.repack_us =
      (panels.count[axis_m] > 1 ? total : batches) * repack_us(device, panel, parameters, tiling, Role::a) +
      batches * double(panels.count[axis_n]) * repack_us(device, panel, parameters, tiling, Role::b);
  estimate.time_us += estimate.repack_us;
  return estimate;
}

}  // namespace

double dram_us(const Device& device, double bytes) {
  const double gbps =
      device.measured_bandwidth_gbps > 0 ? device.measured_bandwidth_gbps : dram_efficiency * device.bandwidth_gbps;
  return bytes / gbps / 1e3;
}

double launch_gap_us(const Device& device) {
  const Calibration& measured = device.calibration;
  if (measured.overlapped_launch_us > 0 && device.has("dependent_launch")) return measured.overlapped_launch_us;
  return measured.launch_us > 0 ? measured.launch_us : launch_us;
}

double start_us(const Device& device, const Parameters& parameters, bool beside_previous) {
  if (!device.has("dependent_launch")) return memory_latency_us;
  if (!beside_previous) return set_up_us + memory_latency_us;
  // Only the longer operand is prefetched, but the previous kernel has usually just left the other in L2.
  return parameters.prefetch ? l2_latency_us : memory_latency_us;
}

double overlapped(double first, double second) {
  return std::sqrt(std::sqrt(first * first * first * first + second * second * second * second));
}

Estimate estimate_tiled(const Device& device, const Problem& problem, const Parameters& parameters,
                        const Tiling& tiling, const BlockCost& block) {
  if (const auto panels = cut_into_panels(problem, parameters); panels && panels->total() > 1) {
    return estimate_in_panels(device, problem, parameters, *panels, tiling.blocks_per_sm, block);
  }
  const Problem& view = tiling.view;
  const int allowed_sms = parameters.sms == 0 ? device.sms : std::min(parameters.sms, device.sms);
  const double clusters = resident_clusters(device, tiling.cluster, allowed_sms);

  // The busiest SM's blocks, and their K blocks.
  const double whole = std::ceil(double(tiling.whole_tiles) / clusters);
  const double ranges = std::ceil(double(tiling.ranges) / clusters);
  const double range_length =
      tiling.ranges ? double(tiling.split_tiles() * tiling.k_blocks) / double(tiling.ranges) : 0;
  const double k_blocks =
      whole * std::ceil(double(tiling.k_blocks) / parameters.cluster_k) + ranges * std::ceil(range_length);
  const double resident = std::min<double>(tiling.blocks_per_sm, whole + ranges);
  const double rounds = std::ceil((whole + ranges) / resident);

  const auto depth_bytes = [&](double lines_of_a, double lines_of_b) {
    return lines_of_a * line_bytes(view.a, parameters.tile_k) + lines_of_b * line_bytes(view.b, parameters.tile_k);
  };
  const double block_flops = 2.0 * parameters.tile_m * parameters.tile_n * parameters.tile_k;
  const double sm_flops_per_us = block.peak_tflops * sustained_math * 1e6 / device.sms;
  const double multiply_us = block_flops / sm_flops_per_us / std::min(block.pipe_share * resident, 1.0);
  // The copies into shared memory take its cycles too. Lines past the edge are not fetched.
  const double b_share = block.splits_b ? 0.5 : 1;
  const int box_m = parameters.box_m == 0 ? parameters.tile_m : parameters.box_m;
  const double stage_bytes = depth_bytes(box_m, b_share * parameters.tile_n);
  const double shared_us = (block.shared_bytes + stage_bytes / 2) / shared_memory_bytes / device.clock_mhz;
  const double rows = double(std::min<int64_t>(parameters.tile_m, view.m));
  const double columns = double(std::min<int64_t>(parameters.tile_n, view.n));
  // Multicast spares L2, but not the receiver's port.
  double delivery_us = port_us(device, depth_bytes(rows, b_share * columns));
  if (!block.cp_async) {
    // TMA fills the rest of a box with zeros. Until a card has said otherwise, those are as slow as real rows.
    const double empty_bytes = stage_bytes - depth_bytes(rows, b_share * columns);
    const double row_ns = device.calibration.empty_box_row_ns;
    delivery_us += row_ns > 0 ? empty_bytes / 128 * row_ns / 1e3 : port_us(device, empty_bytes);
  }
  const double fetched_bytes = depth_bytes(rows / parameters.cluster_n, columns / parameters.cluster_m);
  const double fetch_us = shared_l2_us(device, fetched_bytes);
  // A cp.async loop waits for the next stage before it has finished with this one.
  const double loads_in_flight = block.loads_in_flight - (block.cp_async ? 0.5 : 0);

  Estimate estimate;
  estimate.blocks_per_sm = tiling.blocks_per_sm;
  estimate.busy_sms = double(tiling.tiles * tiling.k_blocks) * tiling.multicast / (k_blocks * device.sms);
  // Dequantising is taken to draw as much power as reading shared memory does.
  const double dequantising_us = block.dequantising.clocks / device.clock_mhz;
  estimate.instructions_per_word = block.dequantising.instructions_per_word;
  const double power_us = shared_memory_power * (shared_us + dequantising_us) + l2_power * fetch_us;
  double block_us = std::max(multiply_us + power_us, shared_us);
  if (dequantising_us > 0) block_us = overlapped(block_us, dequantising_us);
  estimate.math_us = k_blocks * (block_us + block.issue_clocks / device.clock_mhz);
  estimate.l2_us = k_blocks * overlapped(std::max(delivery_us, fetch_us * estimate.busy_sms),
                                         memory_latency_us / loads_in_flight / resident);
  estimate.dram_us = dram_us(device, dram_bytes(parameters, tiling, usable_l2 * double(device.l2_bytes)));
  // Idle SMs put no loads in flight.
  estimate.dram_us *= 1 + idle_sm_bandwidth * (1 - std::min(estimate.busy_sms, 1.0));
  estimate.repack_us =
      repack_us(device, problem, parameters, tiling, Role::a) + repack_us(device, problem, parameters, tiling, Role::b);

  // Between tiles, a neighbour on the SM or the other consumer hides most of an epilogue.
  const EpilogueTime epilogue = epilogue_time(device, problem, parameters, block.strips);
  const double filling_us = delivery_us + (tiling.multicast > 1 ? l2_latency_us : 0);
  const double exposed = block.hides_epilogue ? 0.1 : resident > 1 ? 0.5 : 1;
  const double between_us = (rounds - 1) * exposed *
                            (block.persistent ? epilogue.held_us : epilogue.whole_us + memory_latency_us + filling_us);
  const double reductions = tiling.reduction == kernel::workspace_reduction ? 1 : rounds;
  estimate.fixed_us = launch_gap_us(device) + start_us(device, parameters, tiling.blocks_per_sm > resident) +
                      filling_us + epilogue.whole_us + l2_latency_us +
                      reductions * reduction_us(device, parameters, tiling) + between_us;
  // The groups' sizes must arrive before the first load, and so must the indices of gathered rows.
  estimate.fixed_us += (is_grouped(problem) + problem.gather) * l2_latency_us;

  // A producer of its own decouples the copies from the MMAs almost perfectly. Warps that do both are held up by each.
  const double loop_us =
      block.cp_async ? overlapped(estimate.math_us, estimate.l2_us) : std::max(estimate.math_us, estimate.l2_us);
  const double sm_us = loop_us + between_us;
  estimate.time_us = estimate.repack_us + estimate.fixed_us - between_us + overlapped(sm_us, estimate.dram_us);
  return estimate;
}

}  // namespace gemmtune::catalog
