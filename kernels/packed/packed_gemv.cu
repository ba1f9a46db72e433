// Up to 8 rows of activations times packed weights, at the speed that the weights stream from memory.
//
// The operands are always swapped. A block owns `tile_m` lines of weights, and its warps take K blocks in turn, each
// one cache line of every line. Both operands go straight to registers. An MMA does not care in which order it gets K,
// so a lane takes whole pieces of codes, and the activations that go with them. The four lanes of a quad then take
// four neighbouring runs of K, which is a round.
//
// A warp takes its K blocks from the last to the first. Only the last can be short, so the loop tests no edges.
#include "common/float_mma.cuh"
#include "common/tile_end.cuh"
#include "packed/config.h"
#include "packed/dequantise.cuh"
#include "packed/single_weights.cuh"

constexpr PackedGemvConfig config = GEMMTUNE_CONFIG;
constexpr TileConfig tile = config.tile;
constexpr PackingConfig packing = form.packing;

using Codes = Dequantiser<tile.problem.a.type, tile.problem.b.type>;
using Layout = StripLayout<1, rows_apart, false>;
constexpr int strips = tile.tile_m / 16, warps = tile.threads / 32;
using End = TileEnd<tile, Layout, strips, 1>;

// A run is one piece, or the two over which e2m1 pairs are spread.
constexpr int run_pieces = tile.problem.a.type == Type::packed_fp4 ? 2 : 1, run_depth = run_pieces * 128 / Codes::bits;
constexpr int round_depth = 4 * run_depth, rounds = tile.tile_k / round_depth, run_pairs = run_depth / 8;
constexpr bool quad_shares_groups = packing.group_size == 0 || packing.group_size >= round_depth;
static_assert(rounds * run_pieces == 2, "a K block is 128 bytes of each line");
static_assert(!packing.scales_sums || quad_shares_groups, "an MMA adds up a whole round's groups");

using Piece = Vector<unsigned, 4>;

// Loads `piece` if it is `wanted`. A branch around each load would cost more than the load.
#define LOAD_IF(caching, policy_operand)                                                                        \
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %5, 0;\n@p ld.global" caching                                  \
               ".v4.u32 {%0, %1, %2, %3}, [%4]" policy_operand ";\n}"                                           \
               : "+r"(piece.element[0]), "+r"(piece.element[1]), "+r"(piece.element[2]), "+r"(piece.element[3]) \
               : "l"(address), "r"(unsigned{wanted}), "l"(policy))

DEVICE void load_codes(bool wanted, Address address, Piece& piece, unsigned long long policy) {
  // The second piece of a run finds its sector in L1.
  if constexpr (run_pieces == 1) LOAD_IF(".L1::no_allocate.L2::cache_hint", ", %6");
  if constexpr (run_pieces == 2) LOAD_IF(".L1::evict_first.L2::cache_hint", ", %6");
}

DEVICE void load_activations(bool wanted, Address address, Piece& piece, unsigned long long policy = 0) {
  LOAD_IF("", "");
}
#undef LOAD_IF

// A lane has two lines of each strip. Where the lanes of a quad need the same entries of a plane, they take turns to
// fetch a line's, and then exchange them.
constexpr int lines = 2 * strips, fetchers = quad_shares_groups ? least(lines & -lines, 4) : 1;

// The scales or zero points of a lane's lines for a K block. A load serves both rounds if it can, and otherwise one
// run.
template <int EntryBytes, bool Used>
class Entries {
  static constexpr int span = quad_shares_groups ? tile.tile_k : run_depth;
  using Run = EntryRun<EntryBytes, span>;
  static constexpr int per_span = most(span / Run::depth, 1), loads = (quad_shares_groups ? 1 : rounds) * per_span;

 public:
  DEVICE Entries(const InputView& weights, const Matrix& plane, int first_line) : row_bytes_(plane.ld * EntryBytes) {
#pragma unroll
    for (int i = 0; i < lines / fetchers && Used; ++i) {
      const int line = weights.stored_or_last(first_line + 8 * (i * fetchers + lane() % fetchers));
      first_[i] = plane_entry<EntryBytes>({plane, weights.batch}, line, 0);
      pin(first_[i]);
    }
  }

  template <class Exists>
  DEVICE void load(unsigned first_k, Exists exists) {
#pragma unroll
    for (int i = 0; i < loads && Used; ++i) {
      const int span_k = quad_shares_groups ? 0 : i / per_span * round_depth + lane() % 4 * run_depth;
      const unsigned k = first_k + span_k + i % per_span * Run::depth;
      const Offset offset = plane_offset(0, k / Run::depth, Run::entries * EntryBytes, row_bytes_);
#pragma unroll
      for (int line = 0; line < lines / fetchers; ++line) {
        if (exists(k) && (fetchers == 1 || lane() % 4 < fetchers))
          loaded_[line][i] = in_global<typename Run::Loaded>(first_[line] + offset);
      }
    }
  }

  DEVICE void exchange() {
#pragma unroll
    for (int i = 0; i < lines * loads && Used; ++i) {
      const int line = i / loads;
      const unsigned word = loaded_[line / fetchers][i % loads];
      own_[line][i % loads] = fetchers == 1 ? word : __shfl_sync(all_lanes, word, line % fetchers, 4);
    }
  }

  DEVICE PlaneEntry of(int line, int round, int pair) const {
    const int along = (quad_shares_groups ? round * round_depth : 0) + 8 * pair;
    return Run::entry(own_[line][(quad_shares_groups ? 0 : round * per_span) + along / Run::depth % per_span], along);
  }

 private:
  const Offset row_bytes_;
  Address first_[lines / fetchers];
  unsigned loaded_[lines / fetchers][loads] = {}, own_[lines][loads] = {};
};

// What a lane holds of one K block.
class Streamer {
 public:
  // Lines past the edge repeat the last one, and their results are dropped.
  DEVICE Streamer(const Gemm& gemm, Place corner)
      : scales_(gemm.a(), gemm.launch().group_scales, corner.row + lane() / 4),
        zero_points_(gemm.a(), gemm.launch().zero_points, corner.row + lane() / 4) {
    const InputView weights = gemm.a(), activations = gemm.b();
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      rows_[i] = weights.at(weights.stored_or_last(corner.row + 8 * i + lane() / 4) * weights.ld(), 1);
    }
    const int column = corner.column + lane() / 4;
    const int row = activations.gathered ? activations.gathered_row(column) : activations.stored_or_last(column);
    first_activation_ = activations.at(row * activations.ld(), 2);
    has_column_ = activations.lines_left(column) > 0;
    // Or they are worked out only after the wait for the previous kernel, and again in the loop.
    pin(rows_), pin(first_activation_);
  }

  DEVICE void prefetch(unsigned first_k, unsigned k_end) const {
    const unsigned k = first_k + lane() % 4 * (tile.tile_k / 4);
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      if (k < k_end) prefetch_to_l2(rows_[i] + k / 8 * Codes::bits);
    }
  }

  // What lies past `k_end` keeps its zeros. So only a lane's first load may be short.
  template <bool Short>
  DEVICE void load(unsigned first_k, unsigned k_end, unsigned long long policy) {
    const unsigned k = first_k + lane() % 4 * run_depth;
    const auto exists = [=](unsigned at) { return !Short || at < k_end; };
    Address runs[lines];
#pragma unroll
    for (int line = 0; line < lines; ++line) runs[line] = rows_[line] + k / 8 * Codes::bits;
    pin(runs);  // or each piece gets an address of its own
#pragma unroll
    for (int i = 0; i < rounds * lines * run_pieces; ++i) {
      const int piece = i % run_pieces, line = i / run_pieces % lines, round = i / run_pieces / lines;
      const Address from = runs[line] + 16 * (4 * run_pieces * round + piece);
      load_codes(exists(k + round * round_depth), from, codes_[round][line][piece], policy);
    }
    scales_.load(first_k, exists), zero_points_.load(first_k, exists);
    if (!has_column_) return;
#pragma unroll
    for (int i = 0; i < rounds * run_pairs; ++i) {
      const int round = i / run_pairs, p = i % run_pairs, along = round * round_depth + 8 * p;
      load_activations(exists(k + along), first_activation_ + 2 * Offset{k} + 2 * along, activations_[round][p]);
    }
  }

  DEVICE void multiply(End::Sums& sums) {
    scales_.exchange(), zero_points_.exchange();
#pragma unroll
    for (int round = 0; round < rounds; ++round) multiply_round(sums, round);
  }

 private:
  // Pair p of word t of the codes goes with word t of the activations' piece p. An MMA takes two neighbouring words,
  // since its operands must lie in neighbouring registers.
  DEVICE void multiply_round(End::Sums& sums, int round) const {
    End::Sums of_group = {};
    float scales[strips][2];
#pragma unroll
    for (int i = 0; i < strips * run_pairs * 2; ++i) {
      const int strip = i % strips, p = i / strips % run_pairs, t = i / strips / run_pairs * 2;
      unsigned a[4];
#pragma unroll
      for (int slot = 0; slot < 4; ++slot) {
        const int half = slot % 2, line = 2 * strip + half, word = t + slot / 2;
        const Piece(&pieces)[run_pieces] = codes_[round][line];
        const Codes codes(scales_.of(line, round, p), zero_points_.of(line, round, p));
        a[slot] = codes.pair(pieces[0].element[word], pieces[run_pieces - 1].element[word], p);
        if constexpr (packing.scales_sums) scales[strip][half] = codes.sum_scale();
      }
      mma(packing.scales_sums ? of_group[strip] : sums[strip], a, &activations_[round][p].element[t]);
    }
    if constexpr (packing.scales_sums) add_scaled(sums, of_group, scales);
  }

  Address rows_[lines], first_activation_;
  bool has_column_;
  Entries<bytes(packing.scale_type), packing.group_size != 0> scales_;
  Entries<1, packing.zero_points> zero_points_;
  Piece codes_[rounds][lines][run_pieces] = {}, activations_[rounds][run_pairs] = {};
};

extern "C" __global__ void __launch_bounds__(tile.threads, tile.blocks_per_sm)
    gemmtune_packed_gemv(const __grid_constant__ Arguments arguments) {
  const int warp = warp_index();
  Scheduler<tile.reduction> scheduler(arguments);
  scheduler.zero_unused_rows<tile.problem.d>(warp, warps);
  // Even a kernel with nothing to do must not end before the previous one, since the next waits only for this.
  if (!scheduler.has_work()) return wait_for_previous_kernel();
  const unsigned long long policy = uniform(cache_policy(arguments.eviction_a));
  for (bool first = true;; first = false) {
    const Work work = scheduler.next();
    const Place corner{work.tile_m * tile.tile_m, work.tile_n * tile.tile_n};
    Streamer streamer(work.gemm, corner);
    int block = work.k_end - 1 - warp;
    const bool has_blocks = block >= work.k_begin;
    const unsigned k_end = has_blocks ? work.gemm.k() : 0;
    if (HAS_DEPENDENT_LAUNCH && first) {
      if (!form.grouped() && arguments.prefetch != prefetch_nothing) streamer.prefetch(block * tile.tile_k, k_end);
      wait_for_previous_kernel();
      if (!arguments.late_trigger) trigger_next_kernel();
    }
    streamer.load<true>(block * tile.tile_k, k_end, policy);
    End::Terms terms;
    if (warp == 0) End::fetch_ahead(terms, work.gemm, corner);
    End::Sums sums = {};
#pragma unroll 1
    while (has_blocks) {
      streamer.multiply(sums);
      if ((block -= warps) < work.k_begin) break;
      streamer.load<false>(block * tile.tile_k, k_end, policy);
    }
    trigger_next_kernel();
    apply_gain(sums, Codes::gain);
    bool has_sums = true;
    if constexpr (warps > 1) has_sums = End::Reduce::within_block<1, warps>(sums, shared_base(), 0, warp);
    End(0, shared_base() + config.cluster_sums_offset, 0).finish(sums, terms, work, corner, 0, has_sums);
    if ((tile.reduction != workspace_reduction && !form.grouped()) || !scheduler.has_work()) break;
    __syncthreads();  // the first warp has read the others' sums
  }
}
