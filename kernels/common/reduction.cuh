// Adds up the sums of warps that took different parts of K. The order is fixed, so every run gives the same bits.
//
// A tile's sums are divided into shares, one to a warp, and its K into parts. A warp parks its sums for another to add:
// it writes them with st.v4, in 16-byte pieces, lane beside lane, with no regard to where they lie in D.
#pragma once

#include "common/mbarrier.cuh"
#include "common/scheduler.cuh"

template <class Sum, int Strips, int Values>
class Reducer {
 public:
  using Sums = Sum[Strips][Values];

  // Between the `Parts` warps of this block that hold the same `share` of a tile. All but the first part lie in
  // `room`, `Shares` to a part. Returns whether this warp now has the total.
  template <int Shares, int Parts>
  DEVICE static bool within_block(Sums& sums, unsigned room, int share, int part) {
    const auto parked = [&](unsigned of_part) {
      return &in_shared<Piece>(room + ((of_part - 1) * Shares + share) * warp_bytes + lane() * 16);
    };
    if (part != 0) park(sums, parked(part));
    __syncthreads();
    if (part != 0) return false;
    add_the_rest<Parts - 1>(sums, Parts, parked);
    return true;
  }

  // Between the blocks of a cluster. The shares are dealt out to them in turn, and each warp sends its sums to its
  // share's owner. So a block waits only for what it is sent, and may leave when it has that.
  //
  // Every warp of the cluster comes here, once its own block has finished with `room`. That holds an mbarrier for each
  // share, and then a slot for each sender of each share that the block owns. Nothing is sent unless it is `wanted`,
  // which must be the same for one share in all the blocks. Returns whether this warp now has the total.
  DEVICE static bool across_cluster(Sums& sums, const Schedule& schedule, unsigned room, unsigned share, bool wanted) {
    const unsigned blocks = schedule.cluster_k.value, rank = cluster_rank(), owner = share % schedule.cluster_k;
    const unsigned barrier = room + 8 * share;
    const unsigned slots = room + cluster_barrier_bytes + (share - owner) * warp_bytes + lane() * 16;
    if (wanted && rank == owner && lane() == 0) expect_from_cluster(barrier, blocks - 1, warp_bytes);
    // A precaution: the end of the branch already rejoins the warp.
    __syncwarp();
    sync_cluster_shared();
    if (!wanted) return false;
    if (rank != owner) {
      send(sums, in_block(slots + rank * warp_bytes, owner), in_block(barrier, owner));
      return false;
    }
    const auto parked = [&](unsigned source) { return &in_shared<Piece>(slots + source * warp_bytes); };
    park(sums, parked(rank));
    wait_for_cluster_bytes(barrier);
    fetch(sums, parked(0));
    add_the_rest(sums, blocks, parked);
    return true;
  }

  // Between the ranges that cover one tile. Whichever warp comes last adds up its share, so no block ever waits for
  // another and they need not be resident together. Returns whether this warp now has the total.
  template <int Shares>
  DEVICE static bool through_workspace(Sums& sums, const Work& work, int share) {
    const Arguments& arguments = work.gemm.launch();
    const Schedule& schedule = arguments.schedule;
    const unsigned k_blocks = schedule.k_blocks.value;
    if (work.k_end - work.k_begin == k_blocks) return true;
    const unsigned team_begin = work.split_tile / arguments.team_tiles * k_blocks;
    const unsigned first = range_holding(schedule, team_begin), mine = work.range - first;
    const unsigned count = range_holding(schedule, team_begin + k_blocks - 1) - first + 1;
    // Ranges and teams both rise along the schedule, so this slot is different for every piece of work.
    const auto parked = [&](unsigned source) {
      const Offset slot = Offset((first + source) * arguments.team_tiles.value + work.split_tile) * Shares + share;
      return &in_global<Piece>(schedule.partial_sums + slot * warp_bytes + lane() * 16);
    };
    const Address counter = schedule.counters + (work.split_tile * Shares + share) * 4;
    // The first addition commutes, so the first two sources can start from their own registers. The second usually
    // comes long after the first, and then has no need to park at all.
    if (!looks_first || mine != 1 || arrivals<false>(counter) != count - 1) {
      park(sums, parked(mine));
      __syncwarp();  // lane 0 releases the whole warp's stores
      if (arrivals<true>(counter) != count - 1) return false;
    }
    if (mine > 1) fetch(sums, parked(0));
    add_the_rest(sums, count, [&](unsigned source) { return parked(source == 1 && mine == 1 ? 0 : source); });
    return true;
  }

 private:
  static constexpr int per_piece = 16 / sizeof(Sum), pieces = Strips * Values / per_piece;
  static constexpr int warp_bytes = pieces * 32 * 16;
  // Reading the counter is a trip to L2, which is worth making only to save parking many sums.
  static constexpr bool looks_first = pieces >= 16;
  using Piece = Vector<Sum, per_piece>;

  // How many warps have parked their sums, which this warp may then read. With `Arrive` it adds itself afterwards.
  template <bool Arrive>
  DEVICE static unsigned arrivals(Address counter) {
    unsigned earlier = 0;
    if (lane() == 0) {
      if constexpr (Arrive) {
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(earlier) : "l"(counter) : "memory");
      } else {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(earlier) : "l"(counter) : "memory");
      }
    }
    // A precaution: lane 0 acquires for the whole warp, but the shuffle also holds the lanes back.
    __syncwarp();
    return uniform(earlier);
  }

  // Where a piece begins.
  DEVICE static Sum* at(Sums& sums, int piece) { return &sums[piece * per_piece / Values][piece * per_piece % Values]; }

  DEVICE static Piece gathered(Sums& sums, int piece) {
    Piece values;
#pragma unroll
    for (int i = 0; i < per_piece; ++i) values.element[i] = at(sums, piece)[i];
    return values;
  }

  DEVICE static void park(Sums& sums, Piece* to) {
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) to[32 * piece] = gathered(sums, piece);
  }

  DEVICE static void send(Sums& sums, unsigned to, unsigned barrier) {
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      const Piece values = gathered(sums, piece);
      send_to_block(to + 32 * 16 * piece, reinterpret_cast<const uint4&>(values), barrier);
    }
    finish_sending(barrier);
  }

  DEVICE static void fetch(Sums& sums, const Piece* from) {
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      const Piece loaded = from[32 * piece];
#pragma unroll
      for (int i = 0; i < per_piece; ++i) at(sums, piece)[i] = loaded.element[i];
    }
  }

  // Sources 1 to `count` - 1. Keeps about eight loads in flight, from several sources if each has fewer.
  // A known count must lower `MostAtOnce`: loads that can never happen send NVRTC 13.0's optimiser into an endless
  // loop.
  template <int MostAtOnce = 8, class Parked>
  DEVICE static void add_the_rest(Sums& sums, unsigned count, Parked parked) {
    constexpr int sources_at_once = most(least(8 / pieces, MostAtOnce), 1), pieces_at_once = least(pieces, 8);
    constexpr int loads = sources_at_once * pieces_at_once;
    unsigned first = 1;
#pragma unroll 1
    do {
      const auto wanted = [&](int source) { return source == 0 || first + source < count; };
#pragma unroll
      for (int begin = 0; begin < pieces; begin += pieces_at_once) {
        Piece loaded[loads] = {};
#pragma unroll
        for (int load = 0; load < loads; ++load) {
          const int source = load / pieces_at_once, piece = begin + load % pieces_at_once;
          if (piece < pieces && wanted(source)) loaded[load] = parked(first + source)[32 * piece];
        }
#pragma unroll
        for (int load = 0; load < loads; ++load) {
          const int source = load / pieces_at_once, piece = begin + load % pieces_at_once;
          if (piece >= pieces || !wanted(source)) continue;
#pragma unroll
          for (int i = 0; i < per_piece; ++i) at(sums, piece)[i] += loaded[load].element[i];
        }
      }
    } while ((first += sources_at_once) < count);
  }
};
