// Walks one block's share of a grouped launch, whose sizes it reads from memory. A whole warp walks together.
//
// The units of work are numbered group by group. Each lane takes a run of neighbouring groups, and two scans over the
// lanes give every run its first row and its first unit. To find a unit, the warp then reads only one run again.
#pragma once

#include "common/gemm.cuh"
#include "common/schedule.h"

// A tile, or a range of its K blocks, with the product that it belongs to.
struct Work : Assignment {
  Gemm gemm;
};

// `Sharers` neighbouring blocks take each unit together.
template <int Sharers>
class GroupWalk {
 public:
  DEVICE explicit GroupWalk(const Arguments& arguments) : arguments_(arguments), unit_(blockIdx.x / Sharers) {
    wait_for_previous_kernel();  // which may write the sizes
    const int begin = lane() * run_length(), end = min(begin + run_length(), arguments.batch);
    int row = 0;
#pragma unroll 4
    for (int group = begin; !masked && group < end; ++group) row = max(row, offset_of(group));
    run_row_ = row = masked ? 0 : over_earlier_lanes(row, [](int left, int right) { return max(left, right); });
    int tiles = 0;
#pragma unroll 4
    for (int group = begin; group < end; ++group) tiles += tiles_down(take(group, row));
    run_tile_ = over_earlier_lanes(tiles, [](int left, int right) { return left + right; });
    units_ = __shfl_sync(all_lanes, run_tile_ + tiles, 31) * tiles_across();
  }

  DEVICE bool has_work() const { return unit_ < units_; }

  DEVICE Work next() {
    const int wanted = unit_ / tiles_across(), owner = __popc(__ballot_sync(all_lanes, run_tile_ <= wanted)) - 1;
    int group = owner * run_length();
    int row = __shfl_sync(all_lanes, run_row_, owner), first_tile = __shfl_sync(all_lanes, run_tile_, owner);
    Span span = take(group, row);
#pragma unroll 1
    while (first_tile + tiles_down(span) <= wanted && group + 1 < arguments_.batch) {
      first_tile += tiles_down(span);
      span = take(++group, row);
    }
    // An empty group reads nothing, not even the scales at its place.
    if (along_k && span.size == 0) span.first = 0;
    span = {uniform(span.first), uniform(span.size)};
    Work work{{.batch = uniform(group)}, Gemm(arguments_, uniform(group), span)};
    locate(unit_ - uniform(first_tile) * tiles_across(), tiles_down(span), work);
    // Along k, an empty group takes one K block of zeros.
    work.k_end = along_k ? max((work.gemm.k() + form.unit_rows - 1) / form.unit_rows, 1)
                         : static_cast<int>(arguments_.schedule.k_blocks.value);
    unit_ += gridDim.x / Sharers;
    return work;
  }

  // If the launch asks for that, by `warps` warps of every block. D's rows are made of pieces of `Output.vector_bytes`.
  template <OutputConfig Output>
  DEVICE void zero_unused_rows(int warp, int warps) const {
    if (along_k || !arguments_.zeroes_unused_rows) return;
    const int me = blockIdx.x * warps + warp, all = gridDim.x * warps;
    if constexpr (masked) {
#pragma unroll 1
      for (int group = 0; group < arguments_.batch; ++group) {
        zero_rows<Output>(group, offset_of(group) + Offset{(me + group) % all}, all);
      }
    } else {
      int end = run_row_;
#pragma unroll 1
      for (int group = 31 * run_length(); group < arguments_.batch; ++group) end = max(end, offset_of(group));
      zero_rows<Output>(0, __shfl_sync(all_lanes, end, 31) + Offset{me}, all);
    }
  }

 private:
  static constexpr bool masked = form.grouping == Grouping::masked, along_k = form.grouping == Grouping::k;

  template <class Join>
  DEVICE static int over_earlier_lanes(int value, Join join) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const int earlier = __shfl_up_sync(all_lanes, value, step);
      if (lane() >= step) value = join(value, earlier);
    }
    const int previous = __shfl_up_sync(all_lanes, value, 1);
    return lane() == 0 ? 0 : previous;
  }

  DEVICE int run_length() const { return (arguments_.batch + 31) / 32; }
  DEVICE int room() const { return along_k ? arguments_.k : form.transposed ? arguments_.n : arguments_.m; }

  DEVICE int offset_of(int group) const { return min(max(in_global<int>(arguments_.offsets + group * 4), 0), room()); }

  // The group that begins at `row`, which it moves to the group's end.
  DEVICE Span take(int group, int& row) const {
    if constexpr (masked) return {0, offset_of(group)};
    const int first = row;
    row = max(row, offset_of(group));
    return {first, row - first};
  }

  // A group's tiles along the axis on which groups may differ, and along the other.
  DEVICE int tiles_down(Span span) const {
    if constexpr (along_k) return form.transposed ? arguments_.schedule.tiles_n : arguments_.schedule.tiles_m;
    return static_cast<unsigned>(span.size + form.unit_rows - 1) / form.unit_rows;
  }
  DEVICE unsigned tiles_across() const {
    return form.transposed ? arguments_.schedule.tiles_m : arguments_.schedule.tiles_n;
  }

  // A group's tiles are visited in bands of a few tiles down, so that neighbouring units read the same weights.
  DEVICE void locate(unsigned tile, unsigned down, Assignment& work) const {
    const Schedule& schedule = arguments_.schedule;
    const unsigned band = tile / schedule.band_tiles, within = tile - band * schedule.band_tiles.value;
    const unsigned top = band * schedule.band_width.value, width = min(schedule.band_width.value, down - top);
    const unsigned across = within / width;
    (form.transposed ? work.tile_n : work.tile_m) = top + within - across * width;
    (form.transposed ? work.tile_m : work.tile_n) = across;
  }

  template <OutputConfig Output>
  DEVICE void zero_rows(int group, Offset row, int step) const {
    constexpr int element_bytes = bytes(Output.type), per_piece = Output.vector_bytes / element_bytes;
    const int columns = (form.transposed ? arguments_.m : arguments_.n) >> (form.gate != Gate::none);
    const MatrixView d{arguments_.d, group};
#pragma unroll 1
    for (; row < room(); row += step) {
#pragma unroll 1
      for (int column = lane() * per_piece; column < columns; column += 32 * per_piece) {
        in_global<Bits<Output.vector_bytes>>(d.at(row * d.ld() + column, element_bytes)) = {};
      }
    }
  }

  const Arguments& arguments_;
  unsigned unit_, units_;
  int run_row_, run_tile_;  // where this lane's run of groups begins
};
