// Packed weights times 16-bit activations through mma.sync. The tile layout and the pipeline are in
// ampere/pipeline.cuh.
//
// The operands are always swapped, so the weights are A, and a few activations fill an MMA's 8 columns.
#include "ampere/pipeline.cuh"
#include "common/float_mma.cuh"
#include "packed/weight_reader.cuh"

constexpr PipelineConfig config = GEMMTUNE_CONFIG;
constexpr TileConfig tile = config.tile;

// Counts K in values, as the pipeline does, for a loader that counts bytes.
template <class Tile, int Threads>
class CodeLoader : public TileLoader<Tile, 16, false, Threads> {
  static constexpr int per_byte = values_per_element(tile.problem.a.type);

 public:
  DEVICE CodeLoader(const InputView& input, int first_line, int first_k, int k_end)
      : TileLoader<Tile, 16, false, Threads>(input, first_line, first_k / per_byte,
                                             (k_end + packed_depth_step - 1 & -packed_depth_step) / per_byte) {}
};

class PackedMath {
 public:
  static constexpr int strips = config.warp_m() / 16, octets = config.warp_n() / 8;
  static constexpr int steps = tile.tile_k / config.warps_k / 16;
  using TileA = CodeTile<tile>;
  using TileB = OperandTile<tile.tile_n, tile.tile_k, 2, tile.problem.b.k_major>;
  using Layout = StripLayout<octets, rows_apart, false>;
  using Accumulators = float[strips][Layout::values];
  using Weights = WeightReader<tile, strips, 16, steps>;
  template <class Tile, int Alignment, bool Ragged, int Threads>
  using Loader =
      Choose<Tile::element_bytes == 1, CodeLoader<Tile, Threads>, TileLoader<Tile, Alignment, Ragged, Threads>>;

  struct Fragments {
    unsigned a[strips][4], b[(octets + 1) / 2][4];
    Weights::SumScales scales;
    int step;
  };

  DEVICE PackedMath(int row, int column, int first_step)
      : weights_(row, config.warps_k == 1 ? 0 : first_step), activations_(column, first_step) {}

  DEVICE void begin(int first_k) { k_ = first_k - tile.tile_k; }

  DEVICE void read(Fragments& fragments, unsigned tile_a, unsigned tile_b, int step) {
    if (step == 0) k_ += tile.tile_k;
    activations_.read_octets<octets>(fragments.b, tile_b, step);
    weights_.read(fragments.a, tile_a, tile_b + TileB::bytes, k_, step);
    if constexpr (scales_sums) weights_.get(fragments.scales);
    fragments.step = step;
  }

  DEVICE void multiply(Accumulators& accumulators, const Fragments& fragments) {
    const int in_group = fragments.step % Weights::group_steps;
    Accumulators& sums = scales_sums ? group_ : accumulators;
#pragma unroll
    for (int i = 0; i < strips * Layout::values && scales_sums; ++i) {
      if (in_group == 0) group_[i % strips][i / strips] = 0;
    }
#pragma unroll
    for (int i = 0; i < strips * octets; ++i) {
      const int strip = i / octets, octet = i % octets;
      mma(&sums[strip][4 * octet], fragments.a[strip], &fragments.b[octet / 2][2 * (octet % 2)]);
    }
    if (scales_sums && in_group == Weights::group_steps - 1) add_scaled(accumulators, group_, fragments.scales);
  }

  DEVICE static void end(Accumulators& accumulators) { apply_gain(accumulators, Weights::gain); }

 private:
  static constexpr bool scales_sums = form.packing.scales_sums;

  Weights weights_;
  const FragmentReader<TileB, true, true, steps> activations_;
  int k_;  // where the K block that is being read begins
  Accumulators group_;
};

extern "C" __global__ void __launch_bounds__(tile.threads, tile.blocks_per_sm)
    gemmtune_packed_mma(const __grid_constant__ Arguments arguments) {
  Pipeline<config, PackedMath>::run(arguments);
}
