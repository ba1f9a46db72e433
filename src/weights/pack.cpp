#include "weights/pack.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "base/error.hpp"
#include "weights/codes.hpp"
#include "weights/formats.hpp"
#include "weights/header.hpp"
#include "weights/scales.hpp"
#include "weights/small_floats.hpp"
#include "weights/threads.hpp"

namespace gemmtune::weights {
namespace {

// One of the layers that are fused into a matrix.
struct Part {
  Source source;
  ColumnOrder order;
};
using Parts = std::vector<Part>;

struct Checkpoint {
  bool has_experts;
  std::vector<Parts> matrices;
};

Checkpoint read_checkpoint(const Config& config, const Layers& layers, int threads) {
  const int64_t parts = std::ssize(layers.parts[0]);
  std::vector<Matrices> read(layers.parts.size() * parts);
  const auto layer_at = [&](int64_t index) -> const Layer& { return layers.parts[index / parts][index % parts]; };
  run_tasks(std::ssize(read), threads, [&](int64_t index) { read[index] = read_layer(config, layer_at(index)); });

  const size_t stacked = read[0].sources.size();
  Checkpoint checkpoint{layers.numbers_experts || read[0].stacked, std::vector<Parts>(layers.parts.size() * stacked)};
  for (int64_t index = 0; index < std::ssize(read); ++index) {
    auto& [is_stacked, sources] = read[index];
    if (is_stacked && layers.numbers_experts) {
      invalid("{} is one expert, but its tensors have an axis of experts", layer_at(index).label);
    }
    if (is_stacked != read[0].stacked || sources.size() != stacked) {
      invalid("{} has {} experts and {} has {}, but fused layers must have the same number", layer_at(0).label,
              read[0].stacked ? stacked : 0, layer_at(index).label, is_stacked ? sources.size() : 0);
    }
    for (size_t expert = 0; expert < stacked; ++expert) {
      checkpoint.matrices[index / parts + expert].push_back({std::move(sources[expert])});
    }
  }
  return checkpoint;
}

int64_t count_lines(const Parts& parts) {
  int64_t lines = 0;
  for (const Part& part : parts) lines += part.source.n;
  return lines;
}

// What all the parts of all the matrices must have in common.
std::string kind_text(const Source& source, bool zero_points) {
  const int group_size = packed_group_size(source.group_depth, zero_points);
  return format("k = {} and {} codes {}", source.k, name(source.type),
                group_size == 0 ? "with no groups"
                                : format("in groups of {} with {} scales", group_size, name(source.scale_type)));
}

// All but the bytes. It also finds each part's order.
gemmtune_weights_info describe(Checkpoint& checkpoint) {
  const Source& first = checkpoint.matrices[0][0].source;
  const int64_t n = count_lines(checkpoint.matrices[0]);
  const bool zero_points = std::ranges::any_of(checkpoint.matrices, [](const Parts& parts) {
    return std::ranges::any_of(parts, [](const Part& part) { return !part.source.zero_points.empty(); });
  });
  const int group_size = packed_group_size(first.group_depth, zero_points);
  const std::string kind = kind_text(first, zero_points);
  bool act_order = false;
  int64_t depth = first.k;
  for (Parts& parts : checkpoint.matrices) {
    for (auto& [source, order] : parts) {
      if (const std::string own = kind_text(source, zero_points); own != kind) {
        invalid("{} has {}, but {} has {}, so they cannot be packed together", first.label, kind, source.label, own);
      }
      order = order_of(source, group_size);
      if (order.columns != parts[0].order.columns) {
        invalid("{} and {} group their columns differently (by g_idx), so they cannot be fused: pack them apart",
                parts[0].source.label, source.label);
      }
    }
    if (count_lines(parts) != n) {
      invalid("{} has n = {}, but {} has n = {}, and experts must have one shape", first.label, n,
              parts[0].source.label, count_lines(parts));
    }
    act_order |= !parts[0].order.columns.empty();
    depth = std::max(depth, parts[0].order.depth);
  }
  if (std::ssize(checkpoint.matrices) > max_size) invalid("there are more than {} experts", max_size);
  return {.size = sizeof(gemmtune_weights_info),
          .n = n,
          .k = first.k,
          .experts = checkpoint.has_experts ? static_cast<int32_t>(checkpoint.matrices.size()) : 0,
          .version = packed_version,
          .type = static_cast<int32_t>(first.type),
          .group_size = group_size,
          .type_group_scale = static_cast<int32_t>(group_size != 0 ? first.scale_type : Type::f32),
          .zero_points = zero_points,
          .act_order = act_order,
          .k_padding = static_cast<int32_t>(depth - first.k)};
}

std::vector<Band> bands_of(const Checkpoint& checkpoint) {
  std::vector<Band> bands;
  for (int64_t matrix = 0; matrix < std::ssize(checkpoint.matrices); ++matrix) {
    int64_t top = 0;
    for (const auto& [source, order] : checkpoint.matrices[matrix]) {
      for (int64_t first = 0; first < source.n; first += band_lines) {
        bands.push_back({&source, &order, first, std::min<int64_t>(band_lines, source.n - first), matrix, top + first});
      }
      top += source.n;
    }
  }
  return bands;
}

Packed zeros(int64_t bytes) {
  Packed packed{{static_cast<uint8_t*>(std::calloc(bytes, 1)), {}}, bytes};
  if (!packed.data) throw std::bad_alloc();
  // Faulting in small pages takes longer than packing them. The advice may be refused, which changes nothing else.
  constexpr size_t huge_page = 2 << 20;
  void* start = packed.data.get();
  if (size_t room = bytes; std::align(huge_page, huge_page, start, room)) {
    madvise(start, room / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return packed;
}

}  // namespace

Packed pack(std::string_view quantization_config, std::span<const gemmtune_tensor> tensors, int threads) {
  if (threads < 0) invalid("threads is {}, but must be positive, or 0 for one on each core", threads);
  Checkpoint checkpoint = read_checkpoint(Config(quantization_config), sort_tensors(tensors), threads);
  gemmtune_weights_info info = describe(checkpoint);
  const std::vector<Band> bands = bands_of(checkpoint);
  if (has_largest_scale(static_cast<Type>(info.type_group_scale))) {
    std::atomic<bool> fits = true;
    run_tasks(std::ssize(bands), threads, [&](int64_t index) {
      if (!scales_fit(bands[index])) fits = false;
    });
    if (!fits) info.type_group_scale = GEMMTUNE_TYPE_F32;
  }
  info.bytes = packed_bytes(info);

  Packed packed = zeros(info.bytes);
  const Problem problem = problem_of(info);
  const Target target{problem, packed_layout(problem), packed.data.get()};
  write_header(info, target.data);
  for (int64_t matrix = 0; matrix < std::ssize(checkpoint.matrices) && info.act_order != 0; ++matrix) {
    for (int64_t place = 0; place < info.k + info.k_padding; ++place) {
      set_element(target.part(matrix, Role::k_order), place, checkpoint.matrices[matrix][0].order.column_at(place));
    }
  }
  run_tasks(std::ssize(bands), threads, [&](int64_t index) {
    pack_scales(bands[index], target);
    pack_codes(bands[index], target);
  });
  return packed;
}

}  // namespace gemmtune::weights
