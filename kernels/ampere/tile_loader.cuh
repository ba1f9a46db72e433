// Copies one operand's tiles from global to shared memory, K block after K block, with zeros past its edges.
#pragma once

#include "common/async_copy.cuh"
#include "common/gemm.cuh"
#include "common/shared_tile.cuh"

// `Alignment` is the operand's, in bytes. From 4 up, pieces of that size go by cp.async. Below it, `start` loads single
// elements into registers and `finish` stores them, so that the MMAs between the two hide the latency all the same.
// `Ragged` says that a row may end inside a piece. A reordered operand is K-major, and goes by single elements.
template <class Tile, int Alignment, bool Ragged, int Threads>
class TileLoader {
 public:
  DEVICE TileLoader(const InputView& input, int first_line, int first_k, int k_end)
      : input_(input), order_(input.order), gathered_(input.gathered) {
    const int my_row = threadIdx.x / threads_across, my_byte = threadIdx.x % threads_across * piece_bytes;
    const int line = first_line + (Tile::k_major ? my_row : my_byte / bytes);
    const int k = first_k + (Tile::k_major ? my_byte / bytes : my_row);
    const int stored_line = gathered_ ? 0 : input.stored(line), stored_k = input.reordered ? 0 : input.first_k + k;
    row_bytes_ = input.ld() * bytes;
    from_ =
        input.at(Tile::k_major ? stored_k : stored_line, bytes) + (Tile::k_major ? stored_line : stored_k) * row_bytes_;
    to_ = Tile::offset(my_row, my_byte);
    rows_left_ = Tile::k_major ? input.lines_left(line) : k_end - k;
    columns_left_ = Tile::k_major ? k_end - k : input.lines_left(line);
    skipped_ = input.skipped_k - k;
    k_ = k;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass)
      rows_[pass] = gathered_ ? input.gathered_row(line + pass * rows_at_once) : 0;
  }

  // A block's copies may be issued in `Parts` parts, to spread them between the MMAs.
  template <int Parts = 1>
  DEVICE void start(unsigned tile, int part = 0) {
    each_piece([&](int index, int down, int across) {
      if (index * Parts / pieces != part) return;
      const Address from = source(down, across);
      const int elements = columns_left_ - (Tile::k_major ? across / bytes : order_.within(across / bytes));
      const int rows = elements > 0 && (Tile::k_major || !skips(down)) ? rows_left_ : 0;
      const bool has_row = (Tile::k_major ? order_.within(down) : down) < rows;
      if constexpr (!asynchronous) {
#pragma unroll
        for (int i = 0; i < per_piece; ++i) {
          const bool skipped = Tile::k_major && skips(across / bytes + i);
          bool wanted = has_row && i < elements && !skipped;
          Offset step = i * bytes;
          if (input_.reordered) {
            const int column = i < elements ? input_.ordered_column(k_ + across / bytes + i) : -1;
            wanted &= column >= 0, step = Offset{column} * bytes - across;
          }
          held_[index][i] = wanted ? in_global<Bits<bytes>>(from + step) : 0;
        }
      } else if constexpr (Ragged) {
        const int valid_bytes = has_row ? min(elements, per_piece) * bytes : 0;
        copy_part_async<piece_bytes>(tile + Tile::moved(to_, down, across), from, valid_bytes);
      } else {
        copy_async<piece_bytes>(tile + Tile::moved(to_, down, across), from, has_row);
      }
    });
  }

  // Brings the first `blocks` K blocks to L2.
  DEVICE void prefetch(int blocks) const {
    if (input_.reordered) return;
    TileLoader ahead = *this;
#pragma unroll 1
    for (; blocks > 0; --blocks, ahead.advance()) {
      each_piece([&](int, int down, int across) {
        const int row = Tile::k_major ? order_.within(down) : down;
        const int column = Tile::k_major ? across / bytes : order_.within(across / bytes);
        if (row < ahead.rows_left_ && column < ahead.columns_left_) {
          prefetch_to_l2(ahead.source(down, across));
        }
      });
    }
  }

  // Moves on to the next K block.
  DEVICE void finish(unsigned tile) {
    if constexpr (!asynchronous) {
      each_piece([&](int index, int down, int across) {
        unsigned word = 0;
#pragma unroll
        for (int i = 0; i < per_piece; ++i) word |= held_[index][i] << 8 * bytes * i;
        in_shared<unsigned>(tile + Tile::moved(to_, down, across)) = word;
      });
    }
    advance();
  }

 private:
  static constexpr bool asynchronous = Alignment >= 4;
  static constexpr int bytes = Tile::element_bytes, piece_bytes = most(Alignment, 4), per_piece = piece_bytes / bytes;
  static constexpr int threads_across = Tile::width / piece_bytes, rows_at_once = Threads / threads_across;
  static constexpr int passes = (Tile::rows + rows_at_once - 1) / rows_at_once, pieces = passes * Tile::panels;

  static_assert((form.gate_run & (form.gate_run - 1)) == 0, "a step between a thread's lines must never carry");
  static_assert(form.k_alignment == 1 || !Tile::k_major || !asynchronous, "cp.async cannot skip a piece's first bytes");

  // Of the piece that lies `down` rows and `across` bytes from this thread's first.
  DEVICE Address source(int down, int across) const {
    if constexpr (!Tile::k_major) return from_ + down * row_bytes_ + bytes * Offset{order_.source(across / bytes)};
    return from_ + (gathered_ ? rows_[down / rows_at_once] : order_.source(down)) * row_bytes_ + across;
  }

  // Whether the value that lies this far along K from the thread's first belongs to an earlier group.
  DEVICE bool skips(int along) const { return form.k_alignment > 1 && along < skipped_; }

  DEVICE void advance() {
    skipped_ -= Tile::depth;
    k_ += Tile::depth;
    if (!input_.reordered) from_ += Tile::k_major ? Tile::row_bytes : Tile::rows * row_bytes_;
    (Tile::k_major ? columns_left_ : rows_left_) -= Tile::depth;
  }

  template <class Action>
  DEVICE static void each_piece(Action action) {
#pragma unroll
    for (int index = 0; index < pieces; ++index) {
      const int down = index / Tile::panels * rows_at_once;
      if (down + rows_at_once <= Tile::rows || threadIdx.x / threads_across < Tile::rows - down) {
        action(index, down, index % Tile::panels * Tile::width);
      }
    }
  }

  InputView input_;
  int k_;  // of this thread's first piece
  LineOrder order_;
  bool gathered_;
  int rows_[passes];  // that a gathered operand's passes take
  int skipped_;
  Address from_;
  Offset row_bytes_;
  unsigned to_;
  int rows_left_, columns_left_;
  unsigned held_[asynchronous ? 1 : pieces][per_piece] = {};
};
