// Accumulators. Every tiled kernel holds them as strips: 16 rows to a warp, in groups of 8 columns, as the MMAs do.
#pragma once

#include "common/epilogue.cuh"
#include "common/shared_tile.cuh"

// A lane holds two neighbouring columns of each group, in each of two rows. An operand that was read with its even and
// odd lines apart leaves them so here.
template <int Groups, RowOrder Rows, bool ColumnsInterleaved>
struct StripLayout {
  static constexpr int groups = Groups, values = 4 * Groups, columns = 8 * Groups;
  static constexpr RowOrder rows = Rows;
  static constexpr bool columns_interleaved = ColumnsInterleaved;
  static_assert(!ColumnsInterleaved || Groups % 2 == 0);

  // Of one of a warp's strips that lie together.
  DEVICE static int first_row(int strip) { return Rows == rows_in_fours ? strip / 2 * 32 + strip % 2 * 2 : 16 * strip; }

  DEVICE static int row(int half, int lane_group = lane() / 4) {
    if constexpr (Rows == rows_apart) return lane_group + 8 * half;
    if constexpr (Rows == rows_crossed) return 2 * lane_group + (half ^ lane_group / 4);
    return (Rows == rows_in_fours ? 4 : 2) * lane_group + half;
  }

  // From a lane's pair in the first group to its pair in this one.
  DEVICE static int step(int group) { return ColumnsInterleaved ? 16 * (group / 2) + 2 * (group % 2) : 8 * group; }

  // The left one of the pair.
  DEVICE static int column(int group) { return lane() % 4 * (ColumnsInterleaved ? 4 : 2) + step(group); }

  DEVICE static int index(int group, int half, int side) {
    return ColumnsInterleaved ? 8 * (group / 2) + 4 * side + 2 * half + group % 2 : 4 * group + 2 * half + side;
  }
};

// Where a strip lies in the product.
struct Place {
  int batch, row, column;
};

// Moves the sums of one K block out of the tensor core's accumulator, which is shorter than f32 or truncates, and
// applies the block's scales. Construct it before the MMAs, so that they hide its loads.
template <class Layout>
class Promotion {
 public:
  Promotion() = default;

  DEVICE Promotion(const Arguments& arguments, Place place, int k) {
    static_assert(config::scale_b != block_128x128 || scale_block % Layout::columns == 0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      rows_[half] = block_scale_at<config::scale_a>(arguments.scale_a, place.batch, place.row + Layout::row(half),
                                                    arguments.m, k);
    }
#pragma unroll
    for (int i = 0; i < column_scales; ++i) {
      const int column = place.column + (per_column ? Layout::column(i / 2) + i % 2 : 0);
      columns_[i] = block_scale_at<config::scale_b>(arguments.scale_b, place.batch, column, arguments.n, k);
    }
  }

  DEVICE void add(Sum (&sums)[Layout::values], const Product (&block)[Layout::values]) const {
#pragma unroll
    for (int i = 0; i < Layout::values; ++i) {
      const int group = i / 4, half = i / 2 % 2, side = i % 2, at = Layout::index(group, half, side);
      sums[at] += rows_[half] * columns_[per_column ? 2 * group + side : 0] * as_real(block[at]);
    }
  }

 private:
  static constexpr bool per_column = config::scale_b == block_1x128;
  static constexpr int column_scales = per_column ? 2 * Layout::groups : 1;

  float rows_[2], columns_[column_scales];
};
