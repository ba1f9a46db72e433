// The warpgroup MMA: its shared-memory descriptors and the statements that order it.
//
// The instruction itself names every accumulator, so the host writes it for the tile's width. For K-major bf16 operands
// and 8 columns it gives this function. With register_a, `a` is a fragment of four registers.
//
//   void wgmma(float (&d)[4], unsigned long long a, unsigned long long b, unsigned add) {
//     asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %6, 0;\n"
//                  "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%0, %1, %2, %3}, %4, %5, p, 1, 1, 0, 0;\n}"
//                  : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
//                  : "l"(a), "l"(b), "r"(add));
//   }
#pragma once

#include "common/fragments.cuh"
#include "hopper/descriptor.h"

// How a descriptor names an address: in units of 16 bytes, without the block's place in its cluster.
DEVICE unsigned descriptor_start(unsigned address) { return (address & 0x3ffff) / 16; }

// An operand of one step, from `line` on, of the tile at `start`. That must be aligned to eight of its rows.
template <class Tile>
DEVICE unsigned long long descriptor(unsigned start, int line, int step) {
  static_assert(Tile::width >= 32, "a descriptor needs a swizzled tile");
  constexpr auto fixed = wgmma_descriptor(0, Tile::width, Tile::k_major, Tile::panel_bytes);
  const unsigned offset = Tile::k_major
                              ? Tile::offset(line, step * mma_step_bytes)
                              : Tile::offset(step * mma_step_bytes / Tile::element_bytes, line * Tile::element_bytes);
  // Only the low word varies, and the address never carries out of its field.
  const unsigned low = static_cast<unsigned>(fixed) + start + offset / 16;
  return fixed >> 32 << 32 | low;
}

// The descriptors of a tile in each stage of a ring, for a loop that is short of issue slots. ptxas spends two or three
// instructions on each descriptor whose high word it knows, but one on a 64-bit sum. So that word is multiplied by the
// grid's height, which is always 1.
template <class Tile, int StageBytes>
class StageDescriptors {
 public:
  // By a whole warp. `address` is the tile's in the first stage.
  DEVICE explicit StageDescriptors(unsigned address)
      : low_(uniform(static_cast<unsigned>(descriptor<Tile>(descriptor_start(address), 0, 0)) - 1)),
        high_(uniform(static_cast<unsigned>(descriptor<Tile>(0, 0, 0) >> 32) * gridDim.y)) {}

  DEVICE unsigned long long of(unsigned stage, int step) const {
    unsigned long long first;
    asm("mov.b64 %0, {%1, %2};" : "=l"(first) : "r"(low_ + stage * (StageBytes / 16)), "r"(high_));
    return first + (descriptor<Tile>(0, 0, step) - descriptor<Tile>(0, 0, 0) + 1);
  }

 private:
  const unsigned low_, high_;  // of one less than the first, since adding 1 is shorter than a copy
};

// wgmma.fence, which orders earlier register accesses before the MMAs that follow.
DEVICE void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
DEVICE void wait_for_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
