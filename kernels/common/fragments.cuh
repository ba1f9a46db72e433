// Reads the register operands of mma.sync, and wgmma's A, from a tile of either majorness.
#pragma once

#include "common/shared_tile.cuh"

// One MMA multiplies this much of K.
constexpr int mma_step_bytes = 32;

template <bool Transposed>
DEVICE void load_matrices(unsigned (&out)[4], unsigned address) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  }
}

// A fragment is 16 lines by one step, in four registers: two halves of the lines by two halves of the step.
// A tile that is not K-major must be read in spans of lines that are a power of two.
// `InOrder` keeps the pairs of interleaved lines in their own order, which suits B and a transposed D. Otherwise they
// are crossed, and can be staged without bank conflicts.
// The offsets of a K-major tile's first `KeptSteps` steps stay in registers, for a loop that is short of issue slots.
template <class Tile, bool IsB, bool InOrder, int KeptSteps = 0>
class FragmentReader {
 public:
  // ldmatrix transposes bytes only in pairs, so the halves are then the even and the odd lines.
  static constexpr bool interleaved = !Tile::k_major && Tile::element_bytes == 1;
  static constexpr RowOrder order = !interleaved ? rows_apart : InOrder ? rows_adjacent : rows_crossed;

  DEVICE FragmentReader(int first_line, int first_step) {
    const int matrix = lane() / 8, matrix_row = lane() % 8, quad = lane() / 4, member = lane() % 4;
    const int line_half = IsB ? matrix / 2 : matrix % 2, step_half = IsB ? matrix % 2 : matrix / 2;
    const auto at = [&](int line, int k) {
      line += first_line, k += first_step * step_depth;
      return Tile::k_major ? Tile::offset(line, k * bytes) : Tile::offset(k, line * bytes);
    };
    if constexpr (bytes == 8) {
      first_ = at(quad, member);
    } else if constexpr (Tile::k_major) {
      first_ = at(8 * line_half + matrix_row, step_half * step_depth / 2);
    } else if constexpr (bytes == 2) {
      first_ = at(8 * line_half, 8 * step_half + matrix_row);
    } else if constexpr (bytes == 1) {
      // A lane needs K = 4 member + 0..3, two from each of a pair of matrices. Members 2 and 3 take them the other way
      // round, which gives the rows of one matrix eight different swizzles.
      const int reader = matrix_row / 2;
      first_ = at(0, 16 * (matrix / 2) + 4 * reader + 2 * (matrix % 2 ^ reader / 2) + matrix_row % 2);
      second_ = (member < 2 ? 0x6420 : 0x2064) | (order == rows_crossed && quad >= 4 ? 0x1111 : 0);
    } else {
      // A lane needs K = member and member + 4. Odd members read them in reverse, to stay off the even ones' banks.
      first_ = at(quad, member + 4 * (member % 2));
      second_ = at(quad, member + 4 * (1 - member % 2));
    }
#pragma unroll
    for (int step = 0; step < kept_steps; ++step) kept_[step] = kept(moved(first_, 0, step));
  }

  DEVICE void read(unsigned (&out)[4], unsigned tile, int line, int step) const {
    if constexpr (bytes == 8) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint2 words = in_shared<uint2>(tile + moved(first_, line + 8 * half, step));
        out[2 * half] = words.x, out[2 * half + 1] = words.y;
      }
    } else if constexpr (Tile::k_major || bytes == 2) {
      load_matrices<!Tile::k_major>(out, tile + offset_of(line, step));
    } else if constexpr (bytes == 1) {
      unsigned pairs[4];
      load_matrices<true>(pairs, tile + moved(first_, line, step));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        out[slot(0, half)] = __byte_perm(pairs[2 * half], pairs[2 * half + 1], second_);
        out[slot(1, half)] = __byte_perm(pairs[2 * half], pairs[2 * half + 1], second_ ^ 0x1111);
      }
    } else {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const unsigned early = in_shared<unsigned>(tile + moved(first_, line + 8 * half, step));
        const unsigned late = in_shared<unsigned>(tile + moved(second_, line + 8 * half, step));
        out[slot(half, 0)] = lane() % 2 ? late : early;
        out[slot(half, 1)] = lane() % 2 ? early : late;
      }
    }
  }

  // All of a warp's B.
  template <int Octets>
  DEVICE void read_octets(unsigned (&out)[(Octets + 1) / 2][4], unsigned tile, int step) const {
#pragma unroll
    for (int pair = 0; pair < Octets / 2; ++pair) read(out[pair], tile, 16 * pair, step);
    if constexpr (Octets % 2) read_half(out[Octets / 2], tile, 8 * (Octets - 1), step);
  }

 private:
  // Only the first 8 lines, of a K-major B.
  DEVICE void read_half(unsigned (&out)[4], unsigned tile, int line, int step) const {
    const unsigned address = tile + offset_of(line, step);
    if constexpr (bytes == 8) {
      const uint2 words = in_shared<uint2>(address);
      out[0] = words.x, out[1] = words.y;
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                   : "=r"(out[0]), "=r"(out[1])
                   : "r"(address)
                   : "memory");
    }
  }

  static constexpr int bytes = Tile::element_bytes, step_depth = mma_step_bytes / bytes;

  // Steps that lie a whole panel apart differ by a constant.
  static constexpr int kept_steps = Tile::k_major ? least(KeptSteps, Tile::width / mma_step_bytes) : 0;

  DEVICE unsigned offset_of(int line, int step) const {
    if constexpr (kept_steps > 0) return kept_[step % kept_steps] + moved(0, line, step - step % kept_steps);
    return moved(first_, line, step);
  }

  DEVICE static int slot(int line_half, int step_half) {
    return IsB ? 2 * line_half + step_half : line_half + 2 * step_half;
  }

  DEVICE static unsigned moved(unsigned from, int line, int step) {
    return Tile::k_major ? Tile::moved(from, line, step * mma_step_bytes)
                         : Tile::moved(from, step * step_depth, line * bytes);
  }

  unsigned first_, second_ = 0, kept_[most(kept_steps, 1)];
};
