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
    return clustered ? !finished_ : unit_ < schedule_.whole_tiles + (streamed ? schedule_.streams.value : 0);
  }

  DEVICE Work next() {
    const unsigned k_blocks = schedule_.k_blocks.value;
    Work work{};
    work.k_end = k_blocks;
    unsigned tile = unit_;
    bool ends_unit = true;
    if (streamed && unit_ >= schedule_.whole_tiles) {
      work.stream = unit_ - schedule_.whole_tiles;
      const unsigned begin = max(reached_, stream_begin(schedule_, work.stream));
      const unsigned end = stream_begin(schedule_, work.stream + 1);
      work.streamed_tile = begin / schedule_.k_blocks;
      const unsigned tile_begin = work.streamed_tile * k_blocks;
      reached_ = min(end, tile_begin + k_blocks);
      work.k_begin = begin - tile_begin, work.k_end = reached_ - tile_begin;
      tile = schedule_.whole_tiles + work.streamed_tile;
      ends_unit = reached_ == end;
    }
    if (ends_unit) unit_ += gridDim.x / Sharers;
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
    const bool whole = band < schedule_.whole_bands;
    const unsigned in_whole = within / schedule_.band_width, in_last = within / schedule_.last_band_width;
    const unsigned forward = whole ? in_whole : in_last;
    const unsigned width = (whole ? schedule_.band_width : schedule_.last_band_width).value;
    const unsigned side = band * schedule_.band_width.value + within - forward * width;
    const unsigned along = schedule_.along_n ? schedule_.tiles_m : schedule_.tiles_n;
    const unsigned position = band % 2 ? along - 1 - forward : forward;
    work.tile_m = schedule_.along_n ? position : side;
    work.tile_n = schedule_.along_n ? side : position;
  }

  const Schedule& schedule_;
  unsigned unit_, reached_ = 0;  // among the streamed K blocks
  bool finished_ = false;
};
