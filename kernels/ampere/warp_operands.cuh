// A warp's register operands for one step of mma.sync, and the order in which they meet.
#pragma once

#include "ampere/pipeline.cuh"
#include "common/fragments.cuh"

struct Operands {
  unsigned a[strips][4], b[(groups + 1) / 2][4];

  DEVICE const unsigned* of_group(int group) const { return &b[group / 2][2 * (group % 2)]; }
};

template <class TileA, class TileB>
class OperandReader {
  using ReaderA = FragmentReader<TileA, false>;
  using ReaderB = FragmentReader<TileB, true>;

 public:
  using Layout = StripLayout<groups, ReaderA::order, ReaderB::interleaved>;

  DEVICE OperandReader(int row, int column, int first_step) : a_(row, first_step), b_(column, first_step) {}

  DEVICE void read(Operands& operands, unsigned tile_a, unsigned tile_b, int step) const {
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) a_.read(operands.a[strip], tile_a, 16 * strip, step);
#pragma unroll
    for (int pair = 0; pair < groups / 2; ++pair) b_.read(operands.b[pair], tile_b, 16 * pair, step);
    if constexpr (groups % 2) b_.read_half(operands.b[groups / 2], tile_b, 8 * (groups - 1), step);
  }

 private:
  ReaderA a_;
  ReaderB b_;
};

// Calls `action` with each strip and group. It goes back and forth, so that each MMA shares an operand with the last.
template <class Action>
DEVICE void each_mma(Action action) {
#pragma unroll
  for (int i = 0; i < strips * groups; ++i) action(i / strips % 2 ? strips - 1 - i % strips : i % strips, i / strips);
}
