// Hands a block its share of the Schedule: tiles, or ranges of their K blocks.
#pragma once

#include "common/cluster.cuh"

struct Work {
  int batch, tile_m, tile_n;
  int k_begin, k_end;      // in K blocks
  unsigned streamed_tile;  // counted from the first that is not whole
  unsigned stream;
};

DEVICE unsigned stream_begin(const Schedule& schedule, unsigned stream) {
  return stream * schedule.streamed_blocks.value / schedule.streams;
}

DEVICE unsigned stream_holding(const Schedule& schedule, unsigned block) {
  return ((block + 1) * schedule.streams.value - 1) / schedule.streamed_blocks;
}

// `Sharers` neighbouring blocks take each unit together. Under cluster_reduction a cluster takes one tile, and each of
// its blocks a part of K.
template <int Sharers = 1>
class Scheduler {
 public:
  DEVICE explicit Scheduler(const Schedule& schedule)
      : schedule_(schedule), unit_(clustered ? blockIdx.x / schedule.cluster_k : blockIdx.x / Sharers) {}

  DEVICE bool has_work() const {
    if constexpr (clustered) return !finished_;
    if constexpr (streamed) return at_ < end_ || unit_ < schedule_.whole_tiles + schedule_.streams.value;
    return unit_ < schedule_.whole_tiles;
  }

  DEVICE Work next() {
    const unsigned k_blocks = schedule_.k_blocks.value;
    Work work{};
    work.k_end = k_blocks;
    unsigned tile = unit_;
    if (!streamed || at_ == end_) {
      if (streamed && unit_ >= schedule_.whole_tiles) {
        stream_ = unit_ - schedule_.whole_tiles;
        at_ = stream_begin(schedule_, stream_), end_ = stream_begin(schedule_, stream_ + 1);
      }
      unit_ += gridDim.x / Sharers;
    }
    if (streamed && at_ < end_) {
      work.stream = stream_;
      work.streamed_tile = at_ / schedule_.k_blocks;
      work.k_begin = at_ - work.streamed_tile * k_blocks;
      work.k_end = min(k_blocks, work.k_begin + (end_ - at_));
      at_ += work.k_end - work.k_begin;
      tile = schedule_.whole_tiles + work.streamed_tile;
    }
    if constexpr (clustered) {
      work.k_begin = cluster_rank() * k_blocks / schedule_.cluster_k;
      work.k_end = (cluster_rank() + 1) * k_blocks / schedule_.cluster_k;
      finished_ = true;
    }
    locate(tile, work);
    return work;
  }

 private:
  static constexpr bool clustered = config::reduction == cluster_reduction;
  static constexpr bool streamed = config::reduction == workspace_reduction;

  // Bands are walked back and forth, so that each begins with the operand that the last one left in L2.
  DEVICE void locate(unsigned tile, Work& work) const {
    work.batch = tile / schedule_.matrix_tiles;
    tile -= work.batch * schedule_.matrix_tiles.value;
    const unsigned band = tile / schedule_.band_tiles, within = tile - band * schedule_.band_tiles.value;
    const Divisor whole = schedule_.band_width, last = schedule_.last_band_width;
    const Divisor width = band < schedule_.whole_bands ? whole : last;
    const unsigned forward = within / width, side = band * whole.value + within - forward * width.value;
    const unsigned along = schedule_.along_n ? schedule_.tiles_m : schedule_.tiles_n;
    const unsigned position = band % 2 ? along - 1 - forward : forward;
    work.tile_m = schedule_.along_n ? position : side;
    work.tile_n = schedule_.along_n ? side : position;
  }

  const Schedule& schedule_;
  unsigned unit_, stream_ = 0, at_ = 0, end_ = 0;
  bool finished_ = false;
};
