// Reads a warp's packed weights from a stage, and dequantises them into the A fragments of mma.sync or wgmma.
#pragma once

#include "common/fragments.cuh"
#include "packed/dequantise.cuh"
#include "packed/staged_planes.cuh"

// A K block of codes. Its elements are bytes.
template <const TileConfig& Config>
using CodeTile = OperandTile<Config.tile_m, Config.tile_k * format_of(Config.problem.a.type).bits / 8, 1, true>;

// The warp's `Strips` strips lie `Pitch` rows apart, and it takes `Steps` steps of each K block, in order.
template <const TileConfig& Config, int Strips, int Pitch, int Steps>
class WeightReader {
  using Planes = StagedPlanes<Config>;
  using Codes = Dequantiser<Config.problem.a.type, Config.problem.b.type>;
  static constexpr int step_depth = 16, steps_per_load = Codes::pairs_per_word;  // one ldmatrix brings two pieces
  using Scales = EntryRun<Planes::Scales::entry_bytes, Steps * step_depth>;
  using ZeroPoints = EntryRun<1, Steps * step_depth>;

 public:
  static constexpr float gain = Codes::gain;
  // The steps that share their scales.
  static constexpr int group_steps =
      form.packing.group_size == 0 ? Steps : least(form.packing.group_size / step_depth, Steps);
  using SumScales = float[Strips][2];

  // `first_planes` is added to the address of the planes that `read` is given.
  DEVICE WeightReader(int row, int first_step, unsigned first_planes = 0)
      : codes_(row, first_step / steps_per_load),
        line_(kept(first_planes + Planes::Scales::offset_of(row + lane() / 4))),
        first_k_(first_step * step_depth) {}

  // `k` is where the K block begins.
  DEVICE void read(unsigned (&fragments)[Strips][4], unsigned tile, unsigned planes, int k, int step) {
#pragma unroll
    for (int strip = 0; strip < Strips; ++strip) {
      unsigned(&words)[4] = words_[strip];
      if (step % steps_per_load == 0) codes_.read(words, tile, Pitch * strip, step / steps_per_load);
      const unsigned line = planes + line_ + 4 * Pitch * strip;
      const int along = step * step_depth;
      if (along % Scales::depth == 0) Planes::Scales::template read<Scales>(scales_[strip], line, k, first_k_ + along);
      if (along % ZeroPoints::depth == 0) {
        Planes::ZeroPoints::template read<ZeroPoints>(zero_points_[strip], line + Planes::Scales::bytes, k,
                                                      first_k_ + along);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        Codes& group = groups_[strip][half];
        if (step % group_steps == 0) {
          group =
              Codes(Scales::entry(scales_[strip][half], along), ZeroPoints::entry(zero_points_[strip][half], along));
        }
        const int p = 2 * (step % steps_per_load);
        fragments[strip][half] = group.pair(words[half], words[2 + half], p);
        fragments[strip][2 + half] = group.pair(words[half], words[2 + half], p + 1);
      }
    }
  }

  // Of the step that was read last.
  DEVICE void get(SumScales& scales) const {
#pragma unroll
    for (int i = 0; i < 2 * Strips; ++i) scales[i / 2][i % 2] = groups_[i / 2][i % 2].sum_scale();
  }

 private:
  const FragmentReader<CodeTile<Config>, false, true, Steps / steps_per_load> codes_;
  const int line_, first_k_;
  unsigned words_[Strips][4], scales_[Strips][2], zero_points_[Strips][2];
  Codes groups_[Strips][2];
};
