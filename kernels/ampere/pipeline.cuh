// The main loop of the cp.async kernels, around a warp's arithmetic.
//
// A block owns a tile_m x tile_n tile. Its warps form a warps_m x warps_n grid, repeated warps_k times with each copy
// taking a part of every K block. `stages` K blocks are in shared memory or on their way, and a warp reads the
// fragments of its next step while it multiplies this one. A K block's one barrier comes before its last step, whose
// fragments are already in registers: it frees that stage and publishes the next at once.
#pragma once

#include "ampere/tile_loader.cuh"
#include "common/reduction.cuh"
#include "common/strip_writer.cuh"

constexpr int warp_m = config::tile_m / config::warps_m, warp_n = config::tile_n / config::warps_n;
constexpr int strips = warp_m / 16, groups = warp_n / 8;
constexpr int shares = config::warps_m * config::warps_n, threads = 32 * shares * config::warps_k;
constexpr int warp_depth_bytes = config::tile_k * input_bytes / config::warps_k;

// `Math` supplies TileA, TileB, Layout, steps, Fragments and Accumulators, with read and multiply.
template <class Math>
class Pipeline {
 public:
  DEVICE static void run(const Arguments& arguments) {
    Scheduler<> scheduler(arguments.schedule);
    while (true) {
      // Worked out again for each tile of a stream, since holding it through the epilogue can spill.
      const int warp = warp_index(), share = warp % shares, part = warp / shares;
      const int warp_row = share % config::warps_m * warp_m, warp_column = share / config::warps_m * warp_n;
      const Math math(warp_row, warp_column, part * Math::steps);
      const Work work = scheduler.next();
      follow_previous_kernel();
      const Place place{work.batch, work.tile_m * config::tile_m + warp_row,
                        work.tile_n * config::tile_n + warp_column};
      Sums sums = {};
      multiply(arguments, work, place, math, sums);
      const bool has_total = reduce(arguments, work, sums, share, part);
      if (has_total) {
        StripWriter<Layout> writer(arguments, shared_base() + config::staging_offset, share);
#pragma unroll
        for (int strip = 0; strip < strips; ++strip) writer.write(sums[strip], below(place, strip));
      }
      // No block leaves while another may still read its sums.
      if constexpr (config::reduction == cluster_reduction) sync_cluster(has_total);
      // Only a stream can hold parts of several tiles.
      if (config::reduction != workspace_reduction || !scheduler.has_work()) break;
      __syncthreads();  // the stages were the epilogue's
    }
  }

 private:
  using Layout = typename Math::Layout;
  using TileA = typename Math::TileA;
  using TileB = typename Math::TileB;
  using Reduce = Reducer<strips, Layout::values>;
  using Sums = typename Reduce::Sums;
  static constexpr int stages = config::stages, stage_bytes = TileA::bytes + TileB::bytes, steps = Math::steps;
  // With few stages a copy needs the whole block's time to land; with more, spreading them keeps MMAs issuing. But
  // ptxas pads each run of copies with three idle instructions, so a run has at least four.
  static constexpr int parts = stages > 2 ? least(steps - 1, most(stage_bytes / (16 * threads) / 4, 1)) : 1;
  static_assert(stages >= 2 && steps % 2 == 0);

  DEVICE static Place below(Place place, int strip) {
    return {place.batch, place.row + Layout::first_row(strip), place.column};
  }

  DEVICE static void multiply(const Arguments& arguments, const Work& work, Place place, const Math& math, Sums& sums) {
    const int first_k = work.k_begin * config::tile_k, k_end = min(work.k_end * config::tile_k, arguments.k);
    TileLoader<TileA, config::align_a, config::ragged_a, threads> a(
        arguments.a, work.batch, work.tile_m * config::tile_m, arguments.m, first_k, k_end);
    TileLoader<TileB, config::align_b, config::ragged_b, threads> b(
        arguments.b, work.batch, work.tile_n * config::tile_n, arguments.n, first_k, k_end);
    if constexpr (config::type_a == nvfp4 && sizeof a) {
      a.find_scales(arguments.scale_a, arguments.k);
      b.find_scales(arguments.scale_b, arguments.k);
    }
    const unsigned first_stage = shared_base(), last_stage = first_stage + (stages - 1) * stage_bytes;
    // Blocks past the end of K are copied too, as zeros, which keeps the loop free of branches.
    const auto finish_copies = [&](unsigned stage) {
      a.finish(stage);
      b.finish(stage + TileA::bytes);
      commit_copies();
    };
#pragma unroll 1
    for (unsigned stage = first_stage; stage != last_stage; stage += stage_bytes) {
      a.start(stage);
      b.start(stage + TileA::bytes);
      finish_copies(stage);
    }
    wait_for_copies<stages - 2>();
    __syncthreads();

    unsigned reading = first_stage, writing = last_stage;
    typename Math::Fragments fragments[2];
    math.read(fragments[0], reading, reading + TileA::bytes, 0);
    typename Math::Accumulators running = {};
#pragma unroll 1
    for (int k = first_k; k < k_end; k += config::tile_k) {
      typename Math::Accumulators fresh = {};
      Promotion<Layout> promotions[strips];
#pragma unroll
      for (int strip = 0; strip < strips && config::promote; ++strip) {
        promotions[strip] = Promotion<Layout>(arguments, below(place, strip), k);
      }
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        if (step == steps - 1) {
          finish_copies(writing);
          wait_for_copies<stages - 2>();
          __syncthreads();
          writing = reading;
          reading = reading == last_stage ? first_stage : reading + stage_bytes;
        }
        math.read(fragments[(step + 1) % 2], reading, reading + TileA::bytes, (step + 1) % steps);
        if (step < parts) {
          a.template start<parts>(writing, step);
          b.template start<parts>(writing + TileA::bytes, step);
        }
        Math::multiply(config::promote ? fresh : running, fragments[step % 2]);
      }
      if constexpr (config::promote) {
#pragma unroll
        for (int strip = 0; strip < strips; ++strip) promotions[strip].add(sums[strip], fresh[strip]);
      }
    }
    if constexpr (!config::promote) extract(running, sums);
    wait_for_copies<0>();
    __syncthreads();  // the stages become the epilogue's
  }

  // Accumulators are the sums themselves, or half as many words with two f16 in each.
  template <class Word, int Words>
  DEVICE static void extract(const Word (&accumulators)[strips][Words], Sums& sums) {
#pragma unroll
    for (int i = 0; i < strips * Layout::values; ++i) {
      const int strip = i / Layout::values, at = i % Layout::values;
      if constexpr (Words < Layout::values) {
        sums[strip][at] = half_to_float(accumulators[strip][at / 2] >> 16 * (at % 2));
      } else {
        sums[strip][at] = accumulators[strip][at];
      }
    }
  }

  DEVICE static bool reduce(const Arguments& arguments, const Work& work, Sums& sums, int share, int part) {
    bool has_total = true;
    if constexpr (config::reduction == cluster_reduction || config::warps_k > 1) {
      has_total = Reduce::template through_shared<shares, config::warps_k>(sums, arguments.schedule, shared_base(),
                                                                           share, part);
    }
    if constexpr (config::reduction == workspace_reduction) {
      return has_total && Reduce::template through_workspace<shares>(sums, arguments.schedule, work, share);
    }
    return has_total;
  }
};
