// The group scales and zero points of a K block of packed weights, on their way through shared memory.
#pragma once

#include "common/async_copy.cuh"
#include "packed/single_weights.cuh"

// first + count * step, in one instruction. Left to itself, the compiler often makes two additions of it, or more.
DEVICE unsigned long long wide_sum(unsigned long long first, unsigned count, unsigned step) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(first) : "r"(count), "r"(step));
  return first;
}

// One plane's words for a tile, row after row as in common/packed.h. The weights are the kernel's A.
template <const TileConfig& Config, int EntryBytes, bool Used>
struct StagedPlane {
  static constexpr int entry_bytes = EntryBytes, lines = Config.tile_m;
  static constexpr int word_depth = 4 / EntryBytes * group_depth;  // the K that one word covers
  static constexpr int rows = Used ? most(Config.tile_k / word_depth, 1) : 0, bytes = 4 * lines * rows;

  // In a row, the words of a lane's two lines of a strip are neighbours.
  DEVICE static unsigned offset_of(unsigned line) { return 4 * (line / 16 * 16 + line % 8 * 2 + line / 8 % 2); }

  // Those two lines' `Run` of entries, from the values at `along` in the K block that begins at `k`.
  template <class Run>
  DEVICE static void read(unsigned (&out)[2], unsigned first_line, unsigned k, unsigned along) {
    // A word may cover several K blocks.
    const unsigned run = (word_depth > Config.tile_k ? k % word_depth / Run::depth : 0) + along / Run::depth;
    const unsigned at = first_line + static_cast<unsigned>(plane_offset(0, run, Run::entries * EntryBytes, 4 * lines));
    if constexpr (!Used) {
      out[0] = out[1] = 0;
    } else if constexpr (Run::depth == word_depth) {
      const uint2 words = in_shared<uint2>(at);
      out[0] = words.x, out[1] = words.y;
    } else {
      out[0] = in_shared<typename Run::Loaded>(at), out[1] = in_shared<typename Run::Loaded>(at + 4);
    }
  }
};

template <const TileConfig& Config>
struct StagedPlanes {
  using Scales = StagedPlane<Config, bytes(form.packing.scale_type), form.packing.group_size != 0>;
  using ZeroPoints = StagedPlane<Config, 1, form.packing.zero_points>;
};

// Shared by `Threads` neighbouring threads.
template <class Plane, int Threads>
class PlaneLoader {
 public:
  DEVICE PlaneLoader(const InputView& weights, const Matrix& plane, int first_line) : order_(weights.order) {
    if constexpr (Plane::rows > 0) {
      row_words_ = plane.ld * Plane::entry_bytes / 4;
      const int line = first_line + my_line();
      lines_left_ = kept(weights.lines_left(line));
      k_left_ = kept(weights.lines_left(line) > 0 ? max(weights.k - my_row() * Plane::word_depth, 0) : 0);
      to_ = kept(4 * my_row() * Plane::lines + Plane::offset_of(my_line()));
      from_ = kept(plane_entry<Plane::entry_bytes>({plane, weights.batch}, weights.stored(line), 0) +
                   4 * Offset{row_words_} * my_row());
    }
  }

  // Zeros past the edges, and everywhere unless `valid`.
  DEVICE void start(unsigned to, unsigned k, bool valid) const {
#pragma unroll
    for (int row = 0; row < Plane::rows; row += rows_at_once) {
      if (row + rows_at_once > Plane::rows && row + my_row() >= Plane::rows) break;
      const unsigned along = k + row * Plane::word_depth;
      const Address from = wide_sum(from_, along / Plane::word_depth * 4, row_words_);
#pragma unroll
      for (int down = 0; down < Plane::lines; down += across) {
        copy_async<4>(to + to_ + 4 * (row * Plane::lines + down), from + 4 * Offset{order_.source(down)},
                      valid && along < k_left_ && (down == 0 || order_.within(down) < lines_left_));
      }
    }
  }

 private:
  // A power of two, so that a step between a thread's lines never carries.
  static constexpr int across = least(Plane::lines & -Plane::lines, Threads), rows_at_once = Threads / across;

  DEVICE static int my_line() { return threadIdx.x % across; }
  DEVICE static int my_row() { return threadIdx.x % Threads / across; }

  const LineOrder order_;
  unsigned row_words_, to_;
  int lines_left_;
  unsigned k_left_;  // from this thread's row of the first K block, or 0 if it has no line
  Address from_;
};
