// Persistent, warp-specialised wgmma, fed by TMA through a ring of stages.
//
// The first `consumers` warpgroups multiply. They either share each tile_m x tile_n tile by rows or, with ping_pong,
// take whole tiles in turn, so that one's epilogue runs under the other's MMAs. The warp after them is the producer,
// and runs ahead into the next tile. The two blocks of a multicast cluster hold neighbouring tiles: each loads half of
// the operand they share and sends it to both. Under cluster_reduction a cluster instead splits one tile's K. With
// register_a, A passes through registers, which is how an 8-bit or tf32 A that is not K-major is turned.
//
// Shared memory: the stages (A, then B), the epilogue's buffers, the ring's barriers.
#include "common/reduction.cuh"
#include "common/ring.cuh"
#include "common/strip_writer.cuh"
#include "hopper/wgmma.cuh"

constexpr int consumers = config::consumers, sharers = config::ping_pong ? 1 : consumers;
constexpr int strips = config::tile_m / sharers / 64, steps = config::tile_k * input_bytes / mma_step_bytes;
constexpr int multicast = config::cluster_m * config::cluster_n;
// Two consumers need the registers of a whole producer warpgroup to be given up.
constexpr int threads = consumers == 2 ? 384 : 160;

using TileA = OperandTile<config::tile_m, config::tile_k, input_bytes, config::a_k_major>;
using TileB = OperandTile<config::tile_n, config::tile_k, input_bytes, config::b_k_major>;
using ReaderA = FragmentReader<TileA, false>;
using Layout = StripLayout<config::tile_n / 8, ReaderA::order, false>;
using Reduce = Reducer<strips, Layout::values>;
using Stages = Ring<config::stages>;

constexpr int stage_bytes = TileA::bytes + TileB::bytes;
static_assert(stage_bytes % 1024 == 0 && multicast <= 2);
static_assert(config::reduction != cluster_reduction || (multicast == 1 && !config::ping_pong));

enum NamedBarrier { consumers_done = 1, first_turn = 2 };

DEVICE unsigned stage_address(const Stages& ring) { return shared_base() + ring.stage() * stage_bytes; }

DEVICE int multicast_rank() { return blockIdx.x % multicast; }

// The corner of this block's tile.
DEVICE Place corner_of(const Work& work) {
  return {work.batch, (work.tile_m * config::cluster_m + multicast_rank() % config::cluster_m) * config::tile_m,
          (work.tile_n * config::cluster_n + multicast_rank() % config::cluster_n) * config::tile_n};
}

// An operand that is read once is a layer's weights. Bringing them to L2 is safe while the previous kernel still runs,
// even if it writes them.
DEVICE void prefetch_weights(const Arguments& arguments, const TensorMap& map_a, const TensorMap& map_b,
                             const Work& work, unsigned long long policy_a, unsigned long long policy_b) {
  if (arguments.eviction_a != evict_first && arguments.eviction_b != evict_first) return;
  if (!elected()) return;
  const Place corner = corner_of(work);
#pragma unroll 1
  for (int block = work.k_begin; block < min(work.k_end, work.k_begin + config::stages); ++block) {
    const int k = block * config::tile_k;
    if (arguments.eviction_a == evict_first) {
      each_box<TileA, config::cluster_n>(multicast_rank(), arguments.a, corner.batch, corner.row, k,
                                         [&](unsigned, Corner at) { prefetch_box(map_a, at, policy_a); });
    } else {
      each_box<TileB, config::cluster_m>(multicast_rank(), arguments.b, corner.batch, corner.column, k,
                                         [&](unsigned, Corner at) { prefetch_box(map_b, at, policy_b); });
    }
  }
}

// The whole warp walks the tiles, which keeps the copies' operands in the uniform registers that they must be in.
DEVICE void produce(const Arguments& arguments, const TensorMap& map_a, const TensorMap& map_b, Stages ring) {
  const unsigned long long policy_a = cache_policy(arguments.eviction_a), policy_b = cache_policy(arguments.eviction_b);
  Scheduler<multicast> scheduler(arguments.schedule);
  bool first = true;
#pragma unroll 1
  do {
    const Work work = scheduler.next();
    if (first) {
      prefetch_weights(arguments, map_a, map_b, work, policy_a, policy_b);
      follow_previous_kernel();
    }
    first = false;
    const Place corner = corner_of(work);
    int k = work.k_begin * config::tile_k;
#pragma unroll 1
    do {
      ring.wait_until_empty();
      if (elected()) {
        const unsigned full = ring.expect(stage_bytes), stage = stage_address(ring);
        each_box<TileA, config::cluster_n>(multicast_rank(), arguments.a, corner.batch, corner.row, k,
                                           [&](unsigned offset, Corner at) {
                                             load_box<config::cluster_n>(stage + offset, map_a, at, full, policy_a);
                                           });
        each_box<TileB, config::cluster_m>(
            multicast_rank(), arguments.b, corner.batch, corner.column, k, [&](unsigned offset, Corner at) {
              load_box<config::cluster_m>(stage + TileA::bytes + offset, map_b, at, full, policy_b);
            });
      }
      ring.advance();
    } while ((k += config::tile_k) < work.k_end * config::tile_k);
  } while (scheduler.has_work());
  if constexpr (multicast > 1) ring.drain();
}

class Consumer {
 public:
  DEVICE Consumer(const Arguments& arguments, Stages ring, int warp)
      : arguments_(arguments),
        ring_(ring),
        warp_(warp),
        first_row_(warp / 4 % sharers * strips * 64),
        reader_(first_row_ + warp % 4 * 16, 0) {}

  DEVICE void run(const TensorMap& map_d) {
    StripWriter<Layout> writer(arguments_, shared_base() + config::staging_offset, warp_, &map_d);
    Scheduler<multicast> scheduler(arguments_.schedule);
    const int me = warp_ / 4;
    // A tile's first MMA overwrites these. But ptxas 12.8 and older serialise every wgmma if they begin undefined.
    Reduce::Sums sums = {};
    follow_previous_kernel();
    for (int turn = 0; scheduler.has_work(); ++turn) {
      const Work work = scheduler.next();
      if (config::ping_pong && turn % 2 != me) {
        ring_.skip(work.k_end - work.k_begin);
        continue;
      }
      // Taking turns also keeps a consumer from mistaking an earlier lap of the ring for its own.
      if (config::ping_pong && turn > 0) sync_threads(first_turn + me, 256);
      Place place = corner_of(work);
      place.row += first_row_ + warp_ % 4 * 16;
      multiply(work, place, sums, [&] {
        if (config::ping_pong && scheduler.has_work()) signal_threads(first_turn + 1 - me, 256);
      });
      const bool has_total = reduce(work, sums);
      if (has_total) {
#pragma unroll
        for (int strip = 0; strip < strips; ++strip) writer.write(sums[strip], below(place, strip));
      }
      if constexpr (config::reduction == cluster_reduction) {
        __syncwarp();
        sync_cluster(has_total);  // no block leaves while another may still read its sums
        break;
      }
    }
    writer.finish();
  }

 private:
  DEVICE static Place below(Place place, int strip) { return {place.batch, place.row + 64 * strip, place.column}; }

  struct Fragments {
    unsigned a[strips][steps][4];
  };

  DEVICE void read_a(Fragments& fragments) const {
    if constexpr (config::register_a) {
#pragma unroll
      for (int i = 0; i < strips * steps; ++i) {
        reader_.read(fragments.a[i % strips][i / strips], stage_address(ring_), i % strips * 64, i / strips);
      }
      pin(fragments.a);
    }
  }

  template <class Accumulators>
  DEVICE void issue(Accumulators& accumulators, const Fragments& fragments, int strip, int step, bool add) const {
    const unsigned stage = descriptor_start(shared_base()) + ring_.stage() * (stage_bytes / 16);
    const auto b = descriptor<TileB>(stage + TileA::bytes / 16, 0, step);
    if constexpr (config::register_a && sizeof accumulators) {
      wgmma(accumulators, fragments.a[strip][step], b, add);
    } else {
      wgmma(accumulators, descriptor<TileA>(stage + TileA::offset_of_line(first_row_) / 16, 64 * strip, step), b, add);
    }
  }

  // `issued` runs when the tile's last MMA has been issued.
  template <class Issued>
  DEVICE void multiply(const Work& work, Place place, Reduce::Sums& sums, Issued issued) {
    if constexpr (config::promote && sizeof issued) {
      multiply_and_promote(work, place, sums);
      issued();
    } else {
      // Each block's MMAs are left running while the next block's are issued, unless they read A's registers.
      constexpr int pending = config::register_a ? 0 : 1;
      Lease<multicast> lease(ring_);
      const int blocks = work.k_end - work.k_begin;
      int left = blocks;
#pragma unroll 1
      do {
        ring_.wait_until_full();
        Fragments fragments;
        read_a(fragments);
        begin_wgmmas();
#pragma unroll
        for (int i = 0; i < strips * steps; ++i) {
          issue(sums[i % strips], fragments, i % strips, i / strips, i >= strips || left != blocks);
        }
        commit_wgmmas();
        wait_for_wgmmas<pending>();
        if (pending == 0) lease.hold(ring_.stage());
        lease.release();
        if (pending == 1) lease.hold(ring_.stage());
        ring_.advance();
      } while (--left > 0);
      issued();
      if constexpr (pending == 1) wait_for_wgmmas<0>();
      pin(sums);
      if constexpr (pending == 1) lease.release();
    }
  }

  // The tensor core is busy with the other consumer's block while this one adds up its own.
  template <class Sums>
  DEVICE void multiply_and_promote(const Work& work, Place place, Sums& sums) {
#pragma unroll
    for (int i = 0; i < strips * Layout::values; ++i) sums[i % strips][i / strips] = 0;
    Product products[Layout::values];
    Lease<multicast> lease(ring_);
#pragma unroll 1
    for (int block = work.k_begin; block < work.k_end; ++block, ring_.advance()) {
      Promotion<Layout> promotions[strips];
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        promotions[strip] = Promotion<Layout>(arguments_, below(place, strip), block * config::tile_k);
      }
      ring_.wait_until_full();
      lease.hold(ring_.stage());
      Fragments fragments;
      read_a(fragments);
#pragma unroll
      for (int strip = 0; strip < strips; ++strip) {
        pin(products);
        begin_wgmmas();
#pragma unroll
        for (int step = 0; step < steps; ++step) issue(products, fragments, strip, step, step > 0);
        commit_wgmmas();
        wait_for_wgmmas<0>();
        pin(products);
        if (strip == strips - 1) lease.release();
        promotions[strip].add(sums[strip], products);
      }
    }
  }

  DEVICE bool reduce(const Work& work, Reduce::Sums& sums) const {
    constexpr int shares = 4 * sharers;
    if constexpr (config::reduction == workspace_reduction) {
      const int share = multicast_rank() * shares + warp_ % shares;
      return Reduce::through_workspace<multicast * shares>(sums, arguments_.schedule, work, share);
    } else if constexpr (config::reduction == cluster_reduction) {
      sync_threads(consumers_done, 128 * consumers);  // the sums are parked over the stages
      return Reduce::through_shared<shares, 1>(sums, arguments_.schedule, shared_base(), warp_, 0);
    }
    return true;
  }

  const Arguments& arguments_;
  Stages ring_;
  const int warp_, first_row_;
  const ReaderA reader_;
};

extern "C" __global__ void __launch_bounds__(threads, config::blocks_per_sm)
    gemmtune_hopper(const __grid_constant__ Arguments arguments, const __grid_constant__ TensorMap map_a,
                    const __grid_constant__ TensorMap map_b, const __grid_constant__ TensorMap map_d) {
  const int warp = warp_index();
  const Stages ring(shared_base() + config::barrier_offset);
  if (warp == 4 * consumers && elected()) {
    prefetch_map(map_a);
    prefetch_map(map_b);
    if (config::store == tma_store) prefetch_map(map_d);
  }
  if (warp == 0 && elected()) ring.initialise(4 * sharers * multicast);
  __syncwarp();
  if constexpr (multicast > 1) {
    sync_cluster(false);
  } else {
    __syncthreads();
  }

  if (warp >= 4 * consumers) {
    if constexpr (consumers == 2) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == 4 * consumers) produce(arguments, map_a, map_b, ring);
    if constexpr (config::reduction == cluster_reduction) {
      __syncwarp();
      sync_cluster(false);  // the consumers' two barriers count every warp
      sync_cluster(false);
    }
  } else {
    if constexpr (consumers == 2) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer(arguments, ring, warp).run(map_d);
  }
}
