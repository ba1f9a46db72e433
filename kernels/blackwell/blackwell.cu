// Persistent, warp-specialised tcgen05, fed by TMA through a ring of stages.
//
// Warp 4 loads the stages. One thread of warp 5 multiplies them into a second ring, of accumulators in
// tensor memory. Warps 0 to 3 empty those, a slice of columns at a time, while the next tile is multiplied.
// With cluster_m = 2, a pair of blocks holds two tiles one above the other: each loads its A and half of B, and the
// first issues the MMAs of both. Under cluster_reduction a cluster instead splits one tile's K. With `promote`, each K
// block gets an accumulator of its own, which the epilogue scales and adds up in registers. Its block scales come
// through a third ring, which is as deep as the other two together.
//
// Shared memory: the stages (A, B, then the tiled scales of each), the epilogue's buffers, the block scales, the rings'
// barriers, and the address of tensor memory. Tensor memory: the accumulators, then one K block of tiled scales.
#include "blackwell/config.h"
#include "blackwell/tcgen05.cuh"
#include "common/block_scales.cuh"
#include "common/ragged_tiles.cuh"
#include "common/ring.cuh"
#include "common/tile_end.cuh"

constexpr BlackwellConfig config = GEMMTUNE_CONFIG;
constexpr TileConfig tile = config.tile;
constexpr ProblemConfig problem = tile.problem;

constexpr int blocks = config.cluster_m, epilogue_warps = 4, loading_warp = 4, multiplying_warp = 5;
constexpr int input_bytes = bytes(problem.a.type);
constexpr int strips = tile.tile_m / 64, steps = tile.tile_k * input_bytes / mma_step_bytes;
constexpr int slices = tile.tile_n / config.slice_n;

using TileA = OperandTile<tile.tile_m, tile.tile_k, input_bytes, problem.a.k_major, config.granule_a>;
using TileB = OperandTile<tile.tile_n / blocks, tile.tile_k, input_bytes, problem.b.k_major, config.granule_b>;
using Layout = StripLayout<config.slice_n / 8, rows_apart, false>;
using Stages = Ring<tile.stages>;
using Accumulators = Ring<config.accumulators>;
using ScaleRing = Ring<tile.stages + config.accumulators>;
using Units = Scheduler<tile.reduction, blocks>;
using End = TileEnd<tile, Layout, strips, blocks * epilogue_warps * slices>;

constexpr bool grouped = form.grouped(), gathers_a = form.is_gathered(false), gathers_b = form.is_gathered(true);
using Gatherer = RowGatherer<Choose<gathers_b, TileB, TileA>>;

// A tile of scales lasts one step of nvfp4, two of mxfp4 or four of mxfp8. A has one row of such tiles, and B one for
// each 128 columns. Both blocks of a pair need all of B's.
constexpr bool scaled = has_own_scales(problem.a.type);
constexpr int steps_per_scale_tile = scaled ? scale_tile_line_bytes(problem.a.type) / mma_step_bytes : 1;
constexpr int scale_tiles_along = scaled ? steps / steps_per_scale_tile : 0;
constexpr int scale_rows_b = (tile.tile_n + scale_tile_lines - 1) / scale_tile_lines;
constexpr int scale_row_bytes = scale_tiles_along * scale_tile_bytes;
constexpr int scales_offset = TileA::bytes + TileB::bytes;
constexpr int loaded_bytes = scales_offset + (1 + scale_rows_b) * scale_row_bytes;
constexpr int stage_bytes = (loaded_bytes + 1023) / 1024 * 1024;  // the next stage begins the swizzle anew
constexpr int scale_barrier_offset = config.ring.barrier_offset + Stages::barrier_bytes + Accumulators::barrier_bytes;
constexpr int slot_offset = scale_barrier_offset + (problem.block_scaled() ? ScaleRing::barrier_bytes : 0);

static_assert(tile.threads == 32 * (multiplying_warp + 1), "the host launches other warps");
static_assert(stage_bytes == tile.stage_bytes, "the host laid out other stages");
static_assert(steps % steps_per_scale_tile == 0, "a K block takes whole tiles of scales");
static_assert(bytes(problem.b.type) == input_bytes, "A and B are loaded in steps of one width");
static_assert(paired == (blocks == 2) && (!(paired || scaled) || tile.tile_m == 128), "this MMA has 128 rows a block");
static_assert(tile.reduction != cluster_reduction || !paired, "a cluster that splits K does nothing else");
static_assert(!paired || !(form.gather || form.grouping == Grouping::k), "only TMA can fill the stages of a pair");
static_assert(tile.tile_n % config.slice_n == 0 &&
                  (slices == 1 || (!tile.promote && tile.reduction != cluster_reduction)),
              "sums that are added up in registers must all be there at once");

struct Maps {
  const TensorMap &a, &b, &scale_a, &scale_b;
};

DEVICE unsigned stage_address(const Stages& ring) { return shared_base() + ring.stage() * stage_bytes; }

DEVICE ScaleRing scale_ring() { return ScaleRing(shared_base() + scale_barrier_offset); }

DEVICE unsigned block_scales_address(const ScaleRing& ring) {
  return shared_base() + config.ring.scales_offset + ring.stage() * tile.scale_bytes;
}

DEVICE int pair_rank() { return blockIdx.x % blocks; }

// The corner of this block's tile.
DEVICE Place corner_of(const Work& work) {
  return {(work.tile_m * blocks + pair_rank()) * tile.tile_m, work.tile_n * tile.tile_n};
}

// The scales' map has a row of 8-byte words for each row of tiles.
DEVICE Corner scale_corner(const InputView& input, int line, int k) {
  const Matrix words{0, 0, input.scales.batch_stride};
  return {{words, input.batch},
          line / scale_tile_lines,
          k / (steps_per_scale_tile * mma_step_bytes) * scale_tile_bytes / 8};
}

class Loader {
 public:
  DEVICE Loader(const Arguments& arguments, Maps maps)
      : arguments_(arguments),
        maps_(maps),
        policy_a_(cache_policy(arguments.eviction_a)),
        policy_b_(cache_policy(arguments.eviction_b)) {}

  DEVICE void run(Stages ring) const {
    Units scheduler(arguments_);
    ScaleRing scale_slots = scale_ring();
    for (bool first = true; scheduler.has_work(); first = false) {
      const Work work = scheduler.next();
      const Place corner = corner_of(work);
      const ScaleLoader<tile, Layout, 32> scales(work.gemm, corner);
      const Gatherer gatherer(gathers_b ? work.gemm.b() : work.gemm.a(), gathers_b ? corner.column : corner.row);
      if (first) {
        // A grouped launch has already waited for the previous kernel.
        if (!grouped) prefetch(work, corner);
        wait_for_previous_kernel();
        if (!arguments_.late_trigger) trigger_next_kernel();
      }
#pragma unroll 1
      for (int k = work.k_begin * tile.tile_k; k < work.k_end * tile.tile_k; k += tile.tile_k, ring.advance()) {
        ring.wait_until_empty();
        if (elected()) load(ring, work.gemm, corner, k);
        gatherer.start(stage_address(ring) + (gathers_b ? TileA::bytes : 0), k);
        if constexpr (form.gather) ring.commit_own_copies();
        if constexpr (problem.block_scaled()) {
          // A precaution: the ring is so deep that an empty stage already implies an empty slot.
          scale_slots.wait_until_empty();
          scales.start(block_scales_address(scale_slots), k, !grouped || k < work.gemm.k());
          scale_slots.commit_own_copies();
          scale_slots.advance();
        }
      }
    }
    trigger_next_kernel();
    // A precaution: it matters only if commits arrive out of order.
    if constexpr (paired) ring.drain();
  }

 private:
  DEVICE static int my_column(Place corner) { return corner.column + pair_rank() * (tile.tile_n / blocks); }

  DEVICE void prefetch(const Work& work, Place corner) const {
    if (arguments_.prefetch == prefetch_nothing || !elected()) return;
    const int k = work.k_begin * tile.tile_k, count = min(work.k_end - work.k_begin, tile.stages);
    if (arguments_.prefetch == prefetch_a) {
      prefetch_tiles<TileA, 1>(0, maps_.a, work.gemm.a(), corner.row, k, count, policy_a_);
    } else {
      prefetch_tiles<TileB, 1>(0, maps_.b, work.gemm.b(), my_column(corner), k, count, policy_b_);
    }
  }

  DEVICE void load(const Stages& ring, const Gemm& gemm, Place corner, int k) const {
    // The first block's barrier counts the bytes of both.
    if (pair_rank() == 0) ring.expect(blocks * loaded_bytes - gathers_a * TileA::bytes - gathers_b * TileB::bytes);
    const unsigned full = paired ? in_block(ring.full_barrier(), 0) : ring.full_barrier();
    const unsigned stage = stage_address(ring);
    each_box<TileA, 1>(0, gemm.a(), corner.row, k, [&](unsigned offset, Corner at) {
      if (!gathers_a) load_own_box(stage + offset, maps_.a, at, full, policy_a_);
    });
    each_box<TileB, 1>(0, gemm.b(), my_column(corner), k, [&](unsigned offset, Corner at) {
      if (!gathers_b) load_own_box(stage + TileA::bytes + offset, maps_.b, at, full, policy_b_);
    });
    if constexpr (scaled) {
      load_own_box(stage + scales_offset, maps_.scale_a, scale_corner(gemm.a(), corner.row, k), full, policy_a_);
      load_own_box(stage + scales_offset + scale_row_bytes, maps_.scale_b, scale_corner(gemm.b(), corner.column, k),
                   full, policy_b_);
    }
  }

  const Arguments& arguments_;
  const Maps maps_;
  const unsigned long long policy_a_, policy_b_;
};

// `first_line` of B may lie halfway down a tile of scales, where 32 lines make a column of tensor memory.
DEVICE void multiply_stage(unsigned stage, unsigned sums, unsigned scales, int first_line, bool add) {
  constexpr Tcgen05Sums sum_code = scaled                    ? tcgen05_block_scaled_sums
                                   : is_int8(problem.a.type) ? tcgen05_i32_sums
                                                             : tcgen05_f32_sums;
  constexpr unsigned instruction =
      tcgen05_instruction_descriptor(blocks * tile.tile_m, tile.tile_n, input_code<problem.a.type>(),
                                     input_code<problem.b.type>(), sum_code, problem.a.k_major, problem.b.k_major);
  const auto scales_of = [&](int along, int row) { return scales + 4 * (along * (1 + scale_rows_b) + row); };
  // The tensor core runs a thread's copies and MMAs in order, so these follow the MMAs that read the last scales.
#pragma unroll
  for (int i = 0; i < scale_tiles_along * (1 + scale_rows_b); ++i) {
    if constexpr (scaled) {
      copy_scales(scales_of(i % scale_tiles_along, i / scale_tiles_along), stage, scales_offset + i * scale_tile_bytes);
    }
  }
#pragma unroll
  for (int step = 0; step < steps; ++step) {
    const auto a = descriptor<TileA>(stage, step), b = descriptor<TileB>(stage + TileA::bytes, step);
    if constexpr (scaled) {
      constexpr bool ue8m0 = scaling_of(problem.a.scale).type == Type::e8m0;
      const int along = step / steps_per_scale_tile, first_byte = step * 4 / steps_per_scale_tile % 4;
      scaled_mma(sums, a, b, instruction | tcgen05_scale_fields(ue8m0, first_byte), add || step > 0,
                 scales_of(along, 0), scales_of(along, 1) + first_line % scale_tile_lines / 32);
    } else {
      mma(sums, a, b, instruction, add || step > 0);
    }
  }
}

// By the whole warp, once the stage is full.
DEVICE void clear_stage_for(const Gemm& gemm, unsigned stage, int k) {
  if (!holds_other_groups<tile.tile_k>(gemm, k)) return;
  clear_other_groups<TileA, 32>(stage, gemm, k);
  clear_other_groups<TileB, 32>(stage + TileA::bytes, gemm, k);
  publish_to_tma();
  // A precaution: the election of the thread that multiplies also joins the warp.
  __syncwarp();
}

// By one thread. Only a whole warp can walk the groups, so in a grouped launch the other lanes come along.
DEVICE void multiply(const Arguments& arguments, unsigned memory, Stages ring, Accumulators accumulators) {
  Units scheduler(arguments);
  while (scheduler.has_work()) {
    const Work work = scheduler.next();
#pragma unroll 1
    for (int block = work.k_begin; block < work.k_end; ++block, ring.advance()) {
      const bool first = tile.promote || block == work.k_begin, last = tile.promote || block == work.k_end - 1;
      if (first) accumulators.wait_until_empty();
      ring.wait_until_full();
      if constexpr (form.gather) publish_to_tma();
      if constexpr (form.grouping == Grouping::k) clear_stage_for(work.gemm, stage_address(ring), block * tile.tile_k);
      if (!grouped || elected()) {
        fence_after_sync();
        multiply_stage(stage_address(ring), memory + accumulators.stage() * config.accumulator_columns,
                       memory + config.accumulators * config.accumulator_columns, corner_of(work).column, !first);
        commit_to(ring.empty_barrier());
        if (last) commit_to(accumulators.full_barrier());
      }
      if (last) accumulators.advance();
    }
  }
}

// A warp reaches only its own 32 lanes. They hold two strips, or one if the tile has 64 rows.
class Finisher {
 public:
  DEVICE Finisher(const Arguments& arguments, unsigned memory, Accumulators accumulators, int warp)
      : arguments_(arguments), accumulators_(accumulators), lanes_(memory + (32 * warp << 16)), warp_(warp) {}

  DEVICE void run(const TensorMap& map_d) {
    // A cluster's sums are gathered over the stages, which the finished MMAs no longer read.
    End end(shared_base() + config.ring.staging_offset, shared_base(), warp_, &map_d);
    Units scheduler(arguments_);
    wait_for_previous_kernel();
    while (scheduler.has_work()) {
      const Work work = scheduler.next();
      Place place = corner_of(work);
      place.row += 16 * strips * warp_;
#pragma unroll 1
      for (int slice = 0; slice < slices; ++slice, place.column += config.slice_n) {
        End::Terms terms;
        End::fetch_ahead(terms, work.gemm, place);
        End::Sums sums;
        if constexpr (tile.promote) {
          collect_promoted(work, sums);
        } else {
          collect(slice, sums);
        }
        end.finish(sums, terms, work, place, (pair_rank() * epilogue_warps + warp_) * slices + slice);
      }
    }
    scheduler.zero_unused_rows<problem.d>(warp_, epilogue_warps);
    end.leave();
  }

 private:
  DEVICE void take_accumulator() const {
    accumulators_.wait_until_full();
    fence_after_sync();
  }

  DEVICE void return_accumulator() {
    fence_before_sync();
    // A precaution: one lane arrives for all, and the aligned wait for the loads has just joined them.
    __syncwarp();
    if constexpr (paired) {
      accumulators_.release_to_first_block();
    } else {
      accumulators_.release();
    }
    accumulators_.advance();
  }

  template <class Value, int Strips>
  DEVICE void read(Value (&values)[Strips][Layout::values], int first_strip, int slice) const {
    const unsigned corner = lanes_ + accumulators_.stage() * config.accumulator_columns + slice * config.slice_n;
    unsigned words[Strips][Layout::values];
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) load_strip(words[strip], corner + (16 * (first_strip + strip) << 16));
    wait_for_loads();
    pin(words);
#pragma unroll
    for (int i = 0; i < Strips * Layout::values; ++i) {
      values[i % Strips][i / Strips] = reinterpret_cast<const Value&>(words[i % Strips][i / Strips]);
    }
  }

  template <class Sums>
  DEVICE void collect(int slice, Sums& sums) {
    if (slice == 0) take_accumulator();
    read(sums, 0, slice);
    if (slice == slices - 1) return_accumulator();
  }

  template <class Sums>
  DEVICE void collect_promoted(const Work& work, Sums& sums) {
#pragma unroll
    for (int i = 0; i < strips * Layout::values; ++i) sums[i % strips][i / strips] = 0;
#pragma unroll 1
    for (int block = work.k_begin; block < work.k_end; ++block) promote(sums);
  }

  template <class Sums>
  DEVICE void promote(Sums& sums) {
    Promotion<tile, Layout> promotions[strips];
    scale_slots_.wait_until_full();
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
      promotions[strip].read(block_scales_address(scale_slots_), 16 * (strips * warp_ + strip), 0);
    }
    // A precaution: one lane arrives for all, but the loader learns the same from the accumulator's return.
    __syncwarp();
    scale_slots_.release();
    scale_slots_.advance();
    take_accumulator();
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
      ProductOf<problem> products[1][Layout::values];
      read(products, strip, 0);
      if (strip == strips - 1) return_accumulator();
      promotions[strip].add(sums[strip], products[0]);
    }
  }

  const Arguments& arguments_;
  Accumulators accumulators_;
  ScaleRing scale_slots_ = scale_ring();
  const unsigned lanes_;
  const int warp_;
};

// bar.sync or barrier.cluster. It orders all earlier use of tensor memory and shared memory, in the block or its whole
// cluster, before all later use.
template <bool Cluster>
DEVICE void sync_all() {
  // A precaution: the end of the branch already rejoins the warp.
  __syncwarp();
  if constexpr (Cluster) {
    sync_cluster(true);
  } else {
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(tile.threads, tile.blocks_per_sm)
    gemmtune_blackwell(const __grid_constant__ Arguments arguments, const __grid_constant__ TensorMap map_a,
                       const __grid_constant__ TensorMap map_b, const __grid_constant__ TensorMap map_d,
                       const __grid_constant__ TensorMap map_scale_a, const __grid_constant__ TensorMap map_scale_b) {
  const int warp = warp_index();
  const Stages ring(shared_base() + config.ring.barrier_offset);
  const Accumulators accumulators(shared_base() + config.ring.barrier_offset + Stages::barrier_bytes);
  if (warp == loading_warp && elected()) {
    prefetch_map(map_a);
    prefetch_map(map_b);
    if (tile.store.path == tma_store) prefetch_map(map_d);
    if (scaled) prefetch_map(map_scale_a), prefetch_map(map_scale_b);
  }
  if (warp == multiplying_warp && elected()) {
    ring.initialise(1, form.gather ? 1 + 32 : 1);
    accumulators.initialise(blocks * epilogue_warps);
    if constexpr (problem.block_scaled()) scale_ring().initialise(epilogue_warps, 32);
  }
  // A precaution: the end of the branch already rejoins the warp.
  __syncwarp();
  // A precaution: a pair allocates together, so both must have started, but a cluster's blocks do start together.
  if constexpr (paired) sync_cluster(false);
  // This comes before any thread lets the next kernel start, which could otherwise take the memory and wait for us.
  if (warp == 0) allocate_tensor_memory(shared_base() + slot_offset, config.memory_columns);
  sync_all<paired>();
  const unsigned memory = uniform(in_shared<unsigned>(shared_base() + slot_offset));

  if (warp < epilogue_warps) {
    Finisher(arguments, memory, accumulators, warp).run(map_d);
  } else {
    if (warp == loading_warp) {
      Loader(arguments, {map_a, map_b, map_scale_a, map_scale_b}).run(ring);
    } else if (pair_rank() == 0 && (grouped || elected())) {
      multiply(arguments, memory, ring, accumulators);
    }
    // A precaution: the end of the branch already rejoins the warp.
    __syncwarp();
    // The reduction counts every warp.
    if (tile.reduction == cluster_reduction && Units(arguments).has_work()) sync_cluster(false);
  }

  // No block leaves while its partner may still signal it.
  sync_all<paired>();
  if (warp == 0) {
    // A precaution: freeing tensor memory is synchronous, so the barrier alone orders it.
    fence_after_sync();
    free_tensor_memory(memory, config.memory_columns);
  }
}
