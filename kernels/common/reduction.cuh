// Adds up the sums of warps that took different parts of K. The order is fixed, so every run gives the same bits.
//
// A warp's sums are parked in 16-byte pieces, lane beside lane, with no regard to where they lie in D.
#pragma once

#include "common/epilogue.cuh"
#include "common/scheduler.cuh"

template <int Strips, int Values>
class Reducer {
 public:
  using Sums = Sum[Strips][Values];

  // Between the `parts` warps of this block, or of every block in the cluster, that hold the same `share` of a tile.
  // The block's warps lie in `room` part after part, `shares` to a part. Returns whether this warp now has the total.
  // A block must then stay until its cluster has read it.
  template <int Shares, int Parts>
  DEVICE static bool through_shared(Sums& sums, const Schedule& schedule, unsigned room, int share, int part) {
    const auto parked = [&](unsigned of_part) {
      return &in_shared<Piece>(room + (of_part * Shares + share) * warp_bytes + lane() * 16);
    };
    park(sums, parked(part));
    if constexpr (config::reduction == cluster_reduction) {
      sync_cluster(true);
      if (part != 0 || share % schedule.cluster_k != cluster_rank()) return false;
      const auto in_cluster = [&](unsigned source) { return in_block(parked(source % Parts), source / Parts); };
      fetch(sums, in_cluster(0));
      add_the_rest(sums, Parts * schedule.cluster_k.value, in_cluster);
    } else {
      __syncthreads();
      if (part != 0) return false;
      add_the_rest<Parts - 1>(sums, Parts, parked);
    }
    return true;
  }

  // Between the streams that cover one tile. Whichever warp comes last adds up its share, so no block ever waits for
  // another and they need not be resident together. Returns whether this warp now has the total.
  template <int Shares>
  DEVICE static bool through_workspace(Sums& sums, const Schedule& schedule, const Work& work, int share) {
    const unsigned k_blocks = schedule.k_blocks.value, tile_begin = work.streamed_tile * k_blocks;
    if (work.k_end - work.k_begin == k_blocks) return true;
    const unsigned first = stream_holding(schedule, tile_begin), mine = work.stream - first;
    const unsigned count = stream_holding(schedule, tile_begin + k_blocks - 1) - first + 1;
    // Streams and tiles both rise along the schedule, so their sum is different for every piece of work.
    const auto parked = [&](unsigned source) {
      const Offset slot = Offset(first + work.streamed_tile + source) * Shares + share;
      return &in_global<Piece>(schedule.partials + slot * warp_bytes + lane() * 16);
    };
    park(sums, parked(mine));
    __syncwarp();  // lane 0 releases the whole warp's stores
    unsigned earlier = 0;
    if (lane() == 0) {
      const Address counter = schedule.counters + (work.streamed_tile * Shares + share) * 4;
      asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(earlier) : "l"(counter) : "memory");
    }
    __syncwarp();  // and acquires for it
    if (__shfl_sync(all_lanes, earlier, 0) != count - 1) return false;
    // The first addition commutes, so the first two sources can start from their own registers.
    if (mine > 1) fetch(sums, parked(0));
    add_the_rest(sums, count, [&](unsigned source) { return parked(source == 1 && mine == 1 ? 0 : source); });
    return true;
  }

 private:
  static constexpr int per_piece = 16 / sizeof(Sum), pieces = Strips * Values / per_piece;
  static constexpr int warp_bytes = pieces * 32 * 16;
  using Piece = Vector<Sum, per_piece>;

  // Where a piece begins.
  DEVICE static Sum* at(Sums& sums, int piece) { return &sums[piece * per_piece / Values][piece * per_piece % Values]; }

  DEVICE static void park(Sums& sums, Piece* to) {
#pragma unroll
    for (int piece = 0; piece < pieces; ++piece) {
      Piece gathered;
#pragma unroll
      for (int i = 0; i < per_piece; ++i) gathered.element[i] = at(sums, piece)[i];
      to[32 * piece] = gathered;
    }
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
