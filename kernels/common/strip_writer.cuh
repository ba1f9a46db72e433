// Finishes strips and writes them to D. Each warp works alone, so the epilogue needs no block barrier.
//
//   direct_store  from registers; whole sectors only for 4- and 8-byte outputs
//   staged_store  through shared memory, then in the widest pieces that D's alignment allows
//   tma_store     through shared memory, then asynchronously
#pragma once

#include "common/shared_tile.cuh"
#include "common/strip.cuh"
#include "common/tma.cuh"

template <class Layout>
class StripWriter {
 public:
  // `staging` has room for `config::store_buffers` chunks for each warp.
  DEVICE StripWriter(const Arguments& arguments, unsigned staging, int warp, const TensorMap* map = nullptr)
      : arguments_(arguments), map_(map), buffers_(staging + warp * config::store_buffers * chunk_bytes) {}

  DEVICE void write(const Sum (&sums)[Layout::values], Place place) {
    if (place.row >= arguments_.m) return;
    const Epilogue epilogue(arguments_, place.batch);
#pragma unroll
    for (int first = 0; first < Layout::groups; first += chunk_groups) {
      if (place.column + Layout::step(first) >= arguments_.n) return;
      // A chunk's loads of C, scales and bias all come before its stores, so that they are in flight together.
      Pairs pairs;
      each_pair(place, first, [&](int group, int half, int row, Column column) {
        pairs[group][half] = epilogue.finish_pair(sums[Layout::index(first + group, half, 0)],
                                                  sums[Layout::index(first + group, half, 1)], row, column);
      });
      if constexpr (config::store == direct_store) {
        each_pair(place, first, [&](int group, int half, int row, Column column) {
          if constexpr (rows_adjoin) {
            if (half == 0) epilogue.store_turned(pairs[group][0], pairs[group][1], row, column);
          } else if constexpr (pairs_adjoin) {
            if (group % 2 == 0) epilogue.store_quad(pairs[group][half], pairs[group + 1][half], row, column);
          } else {
            epilogue.store_pair(pairs[group][half], row, column);
          }
        });
      } else {
        store_chunk(pairs, {place.batch, place.row, place.column + 8 * first});
      }
    }
  }

  // Before the block exits and its shared memory goes to another.
  DEVICE void finish() const {
    if constexpr (config::store == tma_store) {
      if (elected()) wait_for_stores<0>();
    }
  }

 private:
  static constexpr int chunk_groups = config::store_groups, chunk_bytes = 16 * 8 * chunk_groups * output_bytes;
  static_assert(Layout::groups % chunk_groups == 0);
  using Pairs = Epilogue::Pair[chunk_groups][2];
  // Whether a lane's two rows are one aligned pair of D.
  static constexpr bool rows_adjoin =
      config::transposed && Layout::rows == rows_adjacent && output_bytes <= 4 && config::vector_d >= 2 * output_bytes;
  // Whether its pairs of two groups are four aligned neighbours in D.
  static constexpr bool pairs_adjoin =
      !config::transposed && Layout::columns_interleaved && config::vector_d >= 4 * output_bytes;
  // Laid out the way round that D is.
  using Chunk = SharedTile<config::transposed ? 8 * chunk_groups : 16,
                           (config::transposed ? 16 : 8 * chunk_groups) * output_bytes>;

  template <class Action>
  DEVICE static void each_pair(Place place, int first, Action action) {
#pragma unroll
    for (int i = 0; i < 2 * chunk_groups; ++i) {
      action(i / 2, i % 2, place.row + Layout::row(i % 2),
             Column{place.column + Layout::column(0), Layout::step(first + i / 2)});
    }
  }

  DEVICE void store_chunk(const Pairs& pairs, Place place) {
    static_assert(!Layout::columns_interleaved && Layout::rows != rows_in_fours && Chunk::panels == 1);
    const int row = config::transposed ? place.column : place.row,
              column = config::transposed ? place.row : place.column;
    const unsigned buffer = buffers_ + next_buffer_ * chunk_bytes;
    next_buffer_ = (next_buffer_ + 1) % config::store_buffers;
    if constexpr (config::store == tma_store) {
      if (elected()) wait_for_stores<config::store_buffers - 1>();
    }
    __syncwarp();  // the buffer's last reader is done
    stage(pairs, buffer);
    if constexpr (config::store == tma_store) publish_to_tma();
    __syncwarp();
    if constexpr (config::store == tma_store) {
      if (elected()) store_box(*map_, Corner(arguments_.d, place.batch, row, column), buffer);
    } else {
      copy_out(buffer, place.batch, row, column);
    }
  }

  DEVICE static void stage(const Pairs& pairs, unsigned buffer) {
    if constexpr (output_bytes == 2 && __CUDA_ARCH__ >= 900) {
      stage_matrices(pairs, buffer);
    } else {
      static_assert(!config::transposed || sizeof(Layout) == 0, "only stmatrix transposes");
      // The swizzle gives two rows the same banks for 8-byte pairs, so one of them takes the groups in another order.
      constexpr int partner = output_bytes == 4 ? chunk_groups / 2 : 0;
      const bool reordered = lane() / 4 & (partner == 2 ? 1 : 2);
#pragma unroll
      for (int i = 0; i < 2 * chunk_groups; ++i) {
        const int group = i / 2, half = i % 2;
        const int column = Layout::column(reordered ? group ^ partner : group);
        in_shared<Epilogue::Pair>(buffer + Chunk::offset(Layout::row(half), column * output_bytes)) =
            reordered ? pairs[group ^ partner][half] : pairs[group][half];
      }
    }
  }

  DEVICE static void stage_matrices(const Pairs& pairs, unsigned buffer) {
    static_assert(!config::transposed || Layout::rows == rows_apart);
    const int line = lane() % 8, half = lane() / 8 % 2, second = chunk_groups > 1 ? lane() / 16 : 0;
    const unsigned first = config::transposed ? Chunk::offset(8 * second + line, 16 * half)
                                              : Chunk::offset(Layout::row(half, line), 16 * second);
#pragma unroll
    for (int group = 0; group < chunk_groups; group += 2) {
      const unsigned address =
          buffer + (config::transposed ? Chunk::moved(first, 8 * group, 0) : Chunk::moved(first, 0, 16 * group));
      if constexpr (chunk_groups == 1) {
        asm volatile("stmatrix.sync.aligned.m8n8.x2" STMATRIX_TRANSPOSE ".shared.b16 [%0], {%1, %2};" ::"r"(address),
                     "r"(pairs[0][0]), "r"(pairs[0][1])
                     : "memory");
      } else {
        asm volatile("stmatrix.sync.aligned.m8n8.x4" STMATRIX_TRANSPOSE
                     ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
                     "r"(pairs[group][0]), "r"(pairs[group][1]), "r"(pairs[group + 1][0]), "r"(pairs[group + 1][1])
                     : "memory");
      }
    }
  }

  // `row` and `column` are D's own. Its rows end on a whole piece.
  DEVICE void copy_out(unsigned buffer, int batch, int row, int column) const {
    constexpr int piece_bytes = least(config::vector_d, chunk_bytes / 32);
    constexpr int lanes_across = least(Chunk::row_bytes / piece_bytes, 32), rows_at_once = 32 / lanes_across;
    const int my_row = lane() / lanes_across, my_byte = lane() % lanes_across * piece_bytes;
    row += my_row, column += my_byte / output_bytes;
    int rows_left = (config::transposed ? arguments_.n : arguments_.m) - row;
    const int columns_left = (config::transposed ? arguments_.m : arguments_.n) - column;
    const Matrix& d = arguments_.d;
    const unsigned from = Chunk::offset(my_row, my_byte);
    Address to = d.address + (batch * d.batch_stride + row * d.ld + column) * output_bytes;
    // The swizzle repeats every eight rows, so a long run of narrow stores can be a loop of those at no cost.
    constexpr int band_rows = chunk_bytes / (32 * piece_bytes) > 8 ? most(rows_at_once, 8) : Chunk::rows;
#pragma unroll 1
    for (int band = 0; band < Chunk::rows;
         band += band_rows, rows_left -= band_rows, buffer += band_rows * Chunk::width) {
#pragma unroll
      for (int down = 0; down < band_rows; down += rows_at_once, to += rows_at_once * d.ld * output_bytes) {
#pragma unroll
        for (int across = 0; across < Chunk::row_bytes; across += lanes_across * piece_bytes) {
          const auto piece = in_shared<Bits<piece_bytes>>(buffer + Chunk::moved(from, down, across));
          store_if((down < rows_left) & (across / output_bytes < columns_left), to + across, piece);
        }
      }
    }
  }

  const Arguments& arguments_;
  const TensorMap* const map_;
  const unsigned buffers_;
  unsigned next_buffer_ = 0;
};
