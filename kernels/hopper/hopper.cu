// Persistent, warp-specialised wgmma, fed by TMA through a ring of stages.
//
// The first `consumers` warpgroups multiply. They either share each tile_m x tile_n tile by rows or, with ping_pong,
// take whole tiles in turn, so that one's epilogue runs under the other's MMAs. The warp after them is the producer.
// The blocks of a multicast cluster hold neighbouring tiles, and load the operands that they share only once. Under
// cluster_reduction a cluster instead splits one tile's K. hopper/config.h lists what is compiled in.
#include "common/tile_end.cuh"
#include "hopper/producer.cuh"
#include "hopper/wgmma.cuh"
#include "packed/weight_reader.cuh"

constexpr int strips = tile.tile_m / sharers / 64, steps = tile.tile_k * input_bytes / mma_step_bytes;
// Several consumers need the registers of a whole producer warpgroup to be given up.
static_assert(tile.threads == (consumers > 1 ? 128 * (consumers + 1) : 160), "the host launches other warps");
// A producer that copies packed weights' planes and gathers rows too needs 8 more from each.
constexpr int lent_registers = packed && form.gather ? 8 : 0;
constexpr int producer_registers = (consumers == 2 ? 40 : 32) + consumers * lent_registers,
              consumer_registers = (consumers == 2 ? 232 : 160) - lent_registers;

// A K block's MMAs for one strip, and the step of each operand that they take. Split operands give low times high, then
// high times low, then high times high.
constexpr int mmas = config.split_operands ? 3 * steps / 2 : steps;
DEVICE int step_of_a(int mma) {
  return config.split_operands ? mma % (steps / 2) + (mma < steps / 2) * (steps / 2) : mma;
}
DEVICE int step_of_b(int mma) { return mma % steps; }

constexpr int tile_warps = 4 * sharers;
using End = TileEnd<tile, Layout, strips, multicast * tile_warps, 64>;

enum NamedBarrier { consumers_done = 1, first_turn = 2, first_clearing = 8 };

class Consumer {
 public:
  DEVICE Consumer(const Arguments& arguments, Stages ring, int warp)
      : arguments_(arguments),
        ring_(ring),
        warp_(warp),
        first_row_(warp / 4 % sharers * strips * 64),
        reader_(first_row_ + warp % 4 * 16, 0) {}

  DEVICE void run(const TensorMap& map_d) {
    End end(shared_base() + config.ring.staging_offset, shared_base(), warp_, &map_d);
    Units scheduler(arguments_);
    const int me = warp_ / 4;
    // A tile's first MMA overwrites these. But ptxas 12.8 and older serialise every wgmma if they begin undefined.
    End::Sums sums = {};
    wait_for_previous_kernel();
    for (int turn = 0; scheduler.has_work(); ++turn) {
      const Work work = scheduler.next();
      if (config.ping_pong && turn % 2 != me) {
        ring_.skip(work.k_end - work.k_begin);
        continue;
      }
      Place place = corner_of(work);
      place.row += row_in_tile(0);
      End::Terms terms;
      End::fetch_ahead(terms, work.gemm, place);
      // Taking turns also keeps a consumer from mistaking an earlier lap of the ring for its own.
      if (config.ping_pong && turn > 0) sync_threads(first_turn + me, 256);
      const auto pass_turn = [&] {
        if (config.ping_pong && scheduler.has_work()) signal_threads(first_turn + 1 - me, 256);
      };
      if constexpr (packed) {
        multiply_packed(work, sums, pass_turn);
      } else if constexpr (tile.promote) {
        multiply_and_promote(work, sums);
        pass_turn();
      } else {
        multiply(work, sums, pass_turn);
      }
      before_reduction(sums);
      end.finish(sums, terms, work, place, multicast_rank() * tile_warps + warp_ % tile_warps);
    }
    scheduler.zero_unused_rows<problem.d>(warp_, 4 * consumers);
    end.leave();
  }

 private:
  DEVICE int row_in_tile(int strip) const { return first_row_ + 64 * strip + warp_ % 4 * 16; }

  // Returns when wgmma may read this K block.
  DEVICE void take_stage(const Gemm& gemm, int block) const {
    ring_.wait_until_full();
    if constexpr (form.gather) publish_to_tma();
    if constexpr (form.grouping == Grouping::k) {
      const int k = block * tile.tile_k;
      if (!holds_other_groups<tile.tile_k>(gemm, k)) return;
      clear_other_groups<TileA, 128 * sharers>(stage_address(ring_), gemm, k);
      clear_other_groups<TileB, 128 * sharers>(stage_address(ring_) + TileA::bytes, gemm, k);
      publish_to_tma();
      sync_threads(first_clearing + warp_ / tile_warps, 128 * sharers);
    }
  }

  struct Fragments {
    unsigned a[strips][steps][4];
  };

  DEVICE void read_a(Fragments& fragments) const {
    if constexpr (config.register_a && !packed) {
#pragma unroll
      for (int i = 0; i < strips * steps; ++i) {
        reader_.read(fragments.a[i % strips][i / strips], stage_address(ring_), i % strips * 64, i / strips);
      }
      pin(fragments.a);
    }
  }

  DEVICE unsigned stage_start() const {
    return descriptor_start(shared_base()) + ring_.stage() * (tile.stage_bytes / 16);
  }
  DEVICE unsigned long long descriptor_of_b(int step) const {
    return descriptor<TileB>(stage_start() + TileA::bytes / 16, 0, step);
  }

  // The host writes only the form of `wgmma` that this kernel needs.
  template <bool RegisterA = config.register_a, class Accumulators>
  DEVICE void issue(Accumulators& accumulators, const Fragments& fragments, int strip, int mma, bool add) const {
    const auto b = descriptor_of_b(step_of_b(mma));
    if constexpr (RegisterA) {
      wgmma(accumulators, fragments.a[strip][mma], b, add);
    } else {
      const unsigned first_row = stage_start() + TileA::offset_of_line(first_row_) / 16;
      wgmma(accumulators, descriptor<TileA>(first_row, 64 * strip, step_of_a(mma)), b, add);
    }
  }

  // The sums stay in the tensor core's accumulators. `issued` runs when the tile's last MMA has been issued.
  template <class Sums, class Issued>
  DEVICE void multiply(const Work& work, Sums& sums, Issued issued) {
    // Each block's MMAs are left running while the next block's are issued, unless they read A's registers.
    constexpr int pending = config.register_a ? 0 : 1;
    HeldStage<multicast> held(ring_, sharers_of_a() | sharers_of_b());
    const int blocks = work.k_end - work.k_begin;
    int left = blocks;
#pragma unroll 1
    do {
      take_stage(work.gemm, work.k_end - left);
      Fragments fragments;
      read_a(fragments);
      begin_wgmmas();
#pragma unroll
      for (int i = 0; i < strips * steps; ++i) {
        issue(sums[i % strips], fragments, i % strips, i / strips, i >= strips || left != blocks);
      }
      commit_wgmmas();
      wait_for_wgmmas<pending>();
      if (pending == 0) held.hold(ring_.stage());
      held.release();
      if (pending == 1) held.hold(ring_.stage());
      ring_.advance();
    } while (--left > 0);
    issued();
    if constexpr (pending == 1) wait_for_wgmmas<0>();
    pin(sums);
    if constexpr (pending == 1) held.release();
  }

  // The tensor core is busy with the other consumer's block while this one adds up its own.
  template <class Sums>
  DEVICE void multiply_and_promote(const Work& work, Sums& sums) {
#pragma unroll
    for (int i = 0; i < strips * Layout::values; ++i) sums[i % strips][i / strips] = 0;
    ProductOf<problem> products[Layout::values];
    HeldStage<multicast> held(ring_, sharers_of_a() | sharers_of_b());
#pragma unroll 1
    for (int block = work.k_begin; block < work.k_end; ++block, ring_.advance()) {
      take_stage(work.gemm, block);
      held.hold(ring_.stage());
      Fragments fragments;
      read_a(fragments);
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        pin(products);
        begin_wgmmas();
#pragma unroll
        for (int mma = 0; mma < mmas; ++mma) issue(products, fragments, strip, mma, mma > 0);
        commit_wgmmas();
        Promotion<tile, Layout> promotion;
        promotion.read(scales_address(ring_), row_in_tile(strip), 0);
        wait_for_wgmmas<0>();
        pin(products);
        if (strip == strips - 1) held.release();
        promotion.add(sums[strip], products);
      }
    }
  }

  // The weights are dequantised a batch of steps at a time, while the batch before is multiplied. With scales_sums, a
  // group's MMAs have accumulators of their own, and must end before the next group's begin.
  template <const TileConfig& Config = tile, class Sums, class Issued>
  DEVICE void multiply_packed(const Work& work, Sums& sums, Issued issued) {
    using Weights = WeightReader<Config, strips, 64, steps>;
    constexpr bool scales_sums = form.packing.scales_sums;
    constexpr int batch = most(config.batch_steps, 1);
    Weights weights(row_in_tile(0), 0, config.ring.scales_offset);
    Sums of_group = {};
    Sums& accumulators = scales_sums ? of_group : sums;
    typename Weights::SumScales scales;
    const auto end_group = [&] {
      wait_for_wgmmas<0>();
      pin(of_group);
      add_scaled(sums, of_group, scales);
    };
#pragma unroll
    for (int i = 0; i < strips * Layout::values; ++i) sums[i % strips][i / strips] = 0;
    pin(sums);
    HeldStage<multicast> held(ring_, sharers_of_a() | sharers_of_b());
    const StageDescriptors<TileB, tile.stage_bytes> b(shared_base() + TileA::bytes);
    const int k_end = uniform(work.k_end);
#pragma unroll 1
    for (int block = uniform(work.k_begin); block < k_end; ++block, ring_.advance()) {
      take_stage(work.gemm, block);
#pragma unroll
      for (int first = 0; first < steps; first += batch) {
        unsigned a[batch][strips][4];
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          weights.read(a[i], stage_address(ring_), shared_base() + ring_.stage() * tile.scale_bytes,
                       block * tile.tile_k, first + i);
        }
        pin(a);
        if (scales_sums && first % Weights::group_steps == 0) {
          if (first > 0) end_group();
          weights.get(scales);
          pin(of_group);
        }
        begin_wgmmas();
#pragma unroll
        for (int i = 0; i < batch * strips; ++i) {
          const int step = first + i / strips;
          const bool add = !scales_sums || step % Weights::group_steps > 0;
          wgmma(accumulators[i % strips], a[i / strips][i % strips], b.of(ring_.stage(), step), add);
        }
        commit_wgmmas();
        wait_for_wgmmas<1>();
        if (first == 0 && !scales_sums) held.release();
      }
      held.hold(ring_.stage());
      if constexpr (scales_sums) {
        end_group();
        held.release();
      }
    }
    issued();
    if constexpr (!scales_sums) {
      wait_for_wgmmas<0>();
      pin(sums);
      held.release();
    }
    apply_gain(sums, Weights::gain);
  }

  DEVICE void before_reduction(End::Sums& sums) const {
    // A cluster's sums are gathered over the stages.
    if constexpr (tile.reduction == cluster_reduction) sync_threads(consumers_done, 128 * consumers);
    if constexpr (tile.reduction == workspace_reduction && config.box_m % 16 == 8) {
      // The lower half of the last strip comes from outside A's box, and must not be written to the workspace.
#pragma unroll
      for (int i = 0; i < Layout::values; ++i) {
        sums[0][i] = i % 4 >= 2 && row_in_tile(0) + 8 >= config.box_m ? 0 : sums[0][i];
      }
    }
  }

  const Arguments& arguments_;
  Stages ring_;
  const int warp_, first_row_;
  const ReaderA reader_;
};

extern "C" __global__ void __launch_bounds__(tile.threads, tile.blocks_per_sm)
    gemmtune_hopper(const __grid_constant__ Arguments arguments, const __grid_constant__ TensorMap map_a,
                    const __grid_constant__ TensorMap map_b, const __grid_constant__ TensorMap map_d) {
  const int warp = warp_index();
  const Stages ring(shared_base() + config.ring.barrier_offset);
  if (warp == 4 * consumers && elected()) {
    prefetch_map(map_a);
    prefetch_map(map_b);
    if (tile.store.path == tma_store) prefetch_map(map_d);
  }
  constexpr int receivers = config.cluster_m + config.cluster_n - 1;  // of one block's loads
  if (warp == 0 && elected()) ring.initialise(tile_warps * receivers, Producer::fills);
  // A precaution: the end of the branch already rejoins the warp.
  __syncwarp();
  if constexpr (multicast > 1) {
    sync_cluster(false);
  } else {
    __syncthreads();
  }

  if (warp >= 4 * consumers) {
    if constexpr (consumers > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(producer_registers));
    if (warp == 4 * consumers) Producer(arguments, map_a, map_b).run(ring);
    if constexpr (tile.reduction == cluster_reduction) {
      // A precaution: the end of the branch already rejoins the warp.
      __syncwarp();
      // A precaution: the reduction counts every warp, but one that exits counts as arrived.
      sync_cluster(false);
    }
  } else {
    if constexpr (consumers > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(consumer_registers));
    Consumer(arguments, ring, warp).run(map_d);
  }
}
