#include "catalog/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "catalog/repack.hpp"

namespace gemmtune::catalog {
namespace {

constexpr int max_sum_shares = 128;     // of a streamed tile, each with a 4-byte counter
constexpr int min_stream_blocks = 4;    // a shorter stream spends more on its partial sums than it saves
constexpr int64_t max_tiles = 1 << 27;  // so that the blocks of 8-block clusters still fit a grid

int64_t partial_bytes(const Tiling& tiling) {
  return (tiling.streams + tiling.streamed_tiles()) * tiling.multicast * tiling.tile_sum_bytes;
}

Step clear_step(const Device& device, int64_t offset, int64_t words) {
  constexpr int threads = 256;
  return {.source = make_source("common/clear.cu", "gemmtune_clear", device.arch, {}),
          .blocks = std::max<int64_t>(ceil_div(words, threads), 1),
          .threads = threads,
          .dependent_launch = device.has("dependent_launch"),
          .bind = [offset, words](const Call& call, Binding& binding) {
            binding.set(kernel::ClearArguments{call.workspace + offset, static_cast<int>(words)});
          }};
}

// A wave that covers a square of the product reads the least. Bands run along the longer side, so that the shorter
// operand is the one that is read again.
void choose_order(const Tiling& tiling, Parameters& parameters) {
  const double height = parameters.tile_m * parameters.cluster_m, width = parameters.tile_n * parameters.cluster_n;
  parameters.along_n = tiling.view.n < tiling.view.m;
  const double square = std::sqrt(double(tiling.workers) * (parameters.along_n ? height / width : width / height));
  parameters.group = square < 6 ? 4 : square < 11.5 ? 8 : 16;
  parameters.l2_hints = (tiling.view.m > tiling.view.n ? tiling.tiles_n : tiling.tiles_m) == 1;
}

kernel::Schedule make_schedule(const Parameters& parameters, const Tiling& tiling) {
  const auto narrow = [](int64_t value) { return static_cast<unsigned>(value); };
  const auto divisor = [&](int64_t value) { return kernel::make_divisor(narrow(value)); };
  const int64_t across = parameters.along_n ? tiling.tiles_n : tiling.tiles_m;
  const int64_t along = parameters.along_n ? tiling.tiles_m : tiling.tiles_n;
  const int64_t width = std::max<int64_t>(std::min<int64_t>(parameters.group, across), 1);
  return {.tiles_m = narrow(tiling.tiles_m),
          .tiles_n = narrow(tiling.tiles_n),
          .whole_tiles = narrow(tiling.whole_tiles),
          .whole_bands = narrow(across / width),
          .along_n = narrow(parameters.along_n),
          .matrix_tiles = divisor(across * along),
          .band_tiles = divisor(width * along),
          .band_width = divisor(width),
          .last_band_width = divisor(across % width),
          .k_blocks = divisor(tiling.k_blocks),
          .streams = divisor(tiling.streams),
          .streamed_blocks = divisor(tiling.streamed_tiles() * tiling.k_blocks),
          .cluster_k = divisor(parameters.cluster_k)};
}

}  // namespace

int sum_bytes(const Problem& view) { return view.a == Type::f64 ? 8 : 4; }

Tiling make_tiling(const Device& device, const Problem& view, const Parameters& parameters, int blocks_per_sm) {
  Tiling tiling{.view = view, .multicast = parameters.cluster_m * parameters.cluster_n, .blocks_per_sm = blocks_per_sm};
  tiling.cluster = tiling.multicast * parameters.cluster_k;
  const int sms = parameters.sms == 0 ? device.sms : std::min(parameters.sms, device.sms);
  tiling.workers = std::max(sms * blocks_per_sm / tiling.cluster, 1);
  tiling.tiles_m = ceil_div(view.m, int64_t{parameters.tile_m} * parameters.cluster_m);
  tiling.tiles_n = ceil_div(view.n, int64_t{parameters.tile_n} * parameters.cluster_n);
  tiling.tiles = tiling.whole_tiles = tiling.tiles_m * tiling.tiles_n * view.batch;
  tiling.k_blocks = ceil_div(view.k, parameters.tile_k);
  tiling.tile_sum_bytes = parameters.tile_m * parameters.tile_n * sum_bytes(view);
  if (parameters.cluster_k > 1) {
    tiling.reduction = kernel::cluster_reduction;
  } else if (parameters.split_k > 1) {
    tiling.reduction = kernel::workspace_reduction;
    tiling.whole_tiles = 0;
    tiling.streams = tiling.tiles * parameters.split_k;
  } else if (parameters.stream_k > 0) {
    tiling.reduction = kernel::workspace_reduction;
    const int64_t streamed =
        std::min(tiling.tiles, tiling.tiles % tiling.workers + (parameters.stream_k - 1) * tiling.workers);
    tiling.whole_tiles -= streamed;
    tiling.streams = std::min(tiling.workers, std::max(streamed, streamed * tiling.k_blocks / min_stream_blocks));
  }
  return tiling;
}

Refusal check_promotion(const Problem& view, bool promotes, int tile_k, int columns) {
  if (promotes && tile_k > scale_block) return "sums must be promoted every 128 of K";
  if (view.scale_b == Scale::block_128x128 && scale_block % columns != 0) {
    return "a warp's columns must lie in one block of scales";
  }
  return {};
}

Refusal check_tiling(const Device& device, const Problem& problem, const Parameters& parameters, const Tiling& tiling) {
  if (problem.k == 0) return "k is 0, so there is nothing to multiply";
  if ((parameters.cluster_k > 1) + (parameters.split_k > 1) + (parameters.stream_k > 0) > 1) {
    return "only one of cluster_k, split_k and stream_k may be used";
  }
  if (tiling.cluster > std::min(device.cluster_max, device.sms)) return "the device has no clusters of that size";
  if (parameters.cluster_k * parameters.split_k > tiling.k_blocks) return "K has fewer blocks than it is split into";
  if (tiling.tiles > max_tiles) return "there are more than 2^27 tiles";
  if (double(tiling.streamed_tiles()) * double(tiling.k_blocks) * double(tiling.streams + 1) >= 0x1p32) {
    return "too many K blocks are split to index them with 32 bits";
  }
  if (const Refusal refusal = check_repack(problem, parameters); !refusal.empty()) return refusal;
  double needed = repacked_bytes(problem, parameters);
  if (tiling.reduction == kernel::workspace_reduction) {
    needed += double(partial_bytes(tiling) + (tiling.streamed_tiles() + 1) * max_sum_shares * 4);
  }
  constexpr int padding = 4 * 256;
  if (needed > 0 && needed + padding > double(problem.workspace_bytes))
    return "it needs more workspace than is allowed";
  return {};
}

void add_schedules(const Device& device, const Problem& view, Parameters base, int blocks_per_sm,
                   std::vector<Parameters>& out) {
  const Tiling tiling = make_tiling(device, view, base, blocks_per_sm);
  choose_order(tiling, base);
  out.push_back(base);
  const auto add = [&](int Parameters::*field, int value) { out.emplace_back(base).*field = value; };
  if (tiling.multicast == 1 && !base.ping_pong) {
    for (const int parts : {2, 3, 4, 6, 8, 12, 16, 32, 64}) {
      if (tiling.tiles * (parts - 1) > tiling.workers * 3 / 2 || 2 * parts > tiling.k_blocks) break;
      if (parts <= std::min(device.cluster_max, 8)) add(&Parameters::cluster_k, parts);
      if (parts > device.cluster_max / 2) add(&Parameters::split_k, parts);
    }
  }
  if (tiling.tiles % tiling.workers != 0 && tiling.tiles < 12 * tiling.workers &&
      tiling.k_blocks >= 2 * min_stream_blocks) {
    add(&Parameters::stream_k, 1);
    if (tiling.tiles > tiling.workers) add(&Parameters::stream_k, 2);
  }
}

Refusal check_store(const Device& device, const Problem& problem, const Parameters& parameters, Strips strips) {
  if (parameters.store == kernel::direct_store) return {};
  if (strips.columns_interleaved || bytes(problem.d) == 8) return "these sums can only be stored directly";
  if (parameters.swap && (bytes(problem.d) != 2 || strips.rows_interleaved || !device.has("tma"))) {
    return "only stmatrix can stage a swapped tile, and it needs a 16-bit D";
  }
  if (!parameters.swap && strips.columns * bytes(problem.d) % 16 != 0)
    return "a staged row must be a multiple of 16 bytes";
  if (parameters.store == kernel::tma_store && output_vector_bytes(problem, problem.d, problem.align_d) < 16) {
    return "a TMA store needs D's rows to begin and end on 16 bytes";
  }
  return {};
}

int store_groups(const Problem& problem, const Parameters& parameters, Strips strips) {
  const int groups = strips.columns / 8;
  const int staged = parameters.swap ? 8 : 128 / (8 * bytes(problem.d));
  return std::min(groups & -groups, parameters.store == kernel::direct_store ? 4 : std::min(staged, 8));
}

int staging_bytes(const Problem& problem, const Parameters& parameters, Strips strips) {
  if (parameters.store == kernel::direct_store) return 0;
  return parameters.store_buffers * 16 * 8 * store_groups(problem, parameters, strips) * bytes(problem.d);
}

std::vector<Constant> tiled_constants(const Problem& problem, const Parameters& parameters, const Tiling& tiling,
                                      Strips strips) {
  std::vector<Constant> constants = operand_constants(problem, parameters);
  constants.insert(constants.end(), {{"tile_m", parameters.tile_m},
                                     {"tile_n", parameters.tile_n},
                                     {"tile_k", parameters.tile_k / values_per_element(tiling.view.a)},
                                     {"stages", parameters.stages},
                                     {"blocks_per_sm", tiling.blocks_per_sm},
                                     {"reduction", tiling.reduction},
                                     {"store", parameters.store},
                                     {"store_buffers", parameters.store_buffers},
                                     {"store_groups", store_groups(problem, parameters, strips)}});
  return constants;
}

Preparation prepare(const Device& device, const Problem& problem, const Parameters& parameters, const Tiling& tiling,
                    int sum_shares) {
  Preparation preparation{.binder = make_binder(problem, parameters)};
  Workspace workspace;
  kernel::Schedule& schedule = preparation.binder.fixed.schedule;
  schedule = make_schedule(parameters, tiling);
  if (tiling.reduction == kernel::workspace_reduction) {
    const int64_t counters = tiling.streamed_tiles() * tiling.multicast * sum_shares;
    const int64_t offset = workspace.reserve((counters + 1) * 4);
    schedule.counters = offset;
    schedule.partials = workspace.reserve(partial_bytes(tiling));
    preparation.recipe.steps.push_back(clear_step(device, offset, counters));
  }
  add_repack_steps(device, problem, parameters, workspace, preparation.binder, preparation.recipe.steps);
  preparation.recipe.workspace_bytes = workspace.bytes();
  return preparation;
}

std::string_view store_definitions(const Parameters& parameters) {
  return parameters.swap ? "#define STMATRIX_TRANSPOSE \".trans\"\n" : "#define STMATRIX_TRANSPOSE \"\"\n";
}

}  // namespace gemmtune::catalog
