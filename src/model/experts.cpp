#include "model/experts.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "model/packed.hpp"

namespace gemmtune {
namespace {

constexpr int scratch_alignment = 256;
// With these, no span overflows.
constexpr int64_t max_stride = int64_t{1} << 36, max_ld = int64_t{1} << 28;
constexpr double max_scratch_bytes = 0x1p48;

void check_range(std::string_view argument, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) invalid("{} is {}, but must be from {} to {}", argument, value, least, most);
}

void complete_ld(std::string_view argument, int64_t& ld, int64_t columns) {
  if (ld == 0) ld = columns;
  check_range(argument, ld, columns, max_ld);
}

Extent weights_extent(int64_t outputs, int64_t inputs, bool transposed) {
  return transposed ? Extent{inputs, outputs} : Extent{outputs, inputs};
}

Extent up_extent(const gemmtune_experts_layer& layer) {
  return weights_extent(2 * layer.intermediate, layer.hidden, layer.transposed_up != 0);
}

Extent down_extent(const gemmtune_experts_layer& layer) {
  return weights_extent(layer.hidden, layer.intermediate, layer.transposed_down != 0);
}

void complete_types(gemmtune_experts_layer& layer) {
  const Type type = from_number<Type>("type", layer.type);
  if (!is_half(type) && type != Type::f32) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "type is {}, but an expert layer takes f16, bf16 or f32", name(type));
  }
  if (layer.type_bias == 0) layer.type_bias = layer.type;
  if (layer.type_topk_weights == 0) layer.type_topk_weights = GEMMTUNE_TYPE_F32;
  if (const Type weights = from_number<Type>("type_topk_weights", layer.type_topk_weights);
      weights != type && weights != Type::f32) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "topk_weights are {}, but must be f32 or the layer's {}", name(weights),
         name(type));
  }
  if (layer.id_bytes == 0) layer.id_bytes = 4;
  if (layer.id_bytes != 4 && layer.id_bytes != 8) invalid("id_bytes is {}, but must be 4 or 8", layer.id_bytes);
  if (layer.gate == GEMMTUNE_GATE_NONE) layer.gate = GEMMTUNE_GATE_SWIGLU;
}

void complete_sizes(gemmtune_experts_layer& layer) {
  check_range("hidden", layer.hidden, 1, max_ld);
  check_range("intermediate", layer.intermediate, 1, max_ld / 2);
  check_range("experts", layer.experts, 1, max_groups);
  check_range("topk", layer.topk, 1, max_size);
  check_range("tokens", layer.tokens, 0, max_size / layer.topk);
  const double row_bytes = double(layer.hidden + layer.intermediate) * bytes(Type(layer.type));
  if (double(layer.tokens) * layer.topk * row_bytes > max_scratch_bytes) {
    invalid("tokens and topk are {} and {}, but the layer's rows must take less than 2^48 bytes", layer.tokens,
            layer.topk);
  }
  complete_ld("ldx", layer.ldx, layer.hidden);
  complete_ld("ldy", layer.ldy, layer.hidden);
  const Extent up = up_extent(layer), down = down_extent(layer);
  complete_ld("ld_up", layer.ld_up, up.columns);
  complete_ld("ld_down", layer.ld_down, down.columns);
  if (layer.stride_up == 0) layer.stride_up = up.rows * layer.ld_up;
  if (layer.stride_down == 0) layer.stride_down = down.rows * layer.ld_down;
  check_range("stride_up", layer.stride_up, 1, max_stride);
  check_range("stride_down", layer.stride_down, 1, max_stride);
}

// Takes the place of the strides that `problem` has for plain weights.
void set_packed(std::string_view argument, const gemmtune_weights_info& info, bool has_strides,
                gemmtune_problem& problem) {
  if (info.size < sizeof info)
    invalid("packed_{}->size is {}; start from GEMMTUNE_WEIGHTS_INFO_INIT", argument, info.size);
  if (has_strides) invalid("{0} is packed, so transposed_{0}, ld_{0} and stride_{0} must be 0", argument);
  if (info.experts != problem.groups || info.n != problem.n || info.k != problem.k) {
    invalid("{} has {} experts of {} x {} weights, but the layer needs {} of {} x {}", argument, info.experts, info.n,
            info.k, problem.groups, problem.n, problem.k);
  }
  set_weights(info, problem);
  problem.ldb = problem.stride_b = 0;
}

// What the two GEMMs share.
gemmtune_problem grouped_problem(const gemmtune_experts_layer& layer, int64_t n, int64_t k, bool transposed,
                                 bool biased) {
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  problem.order = GEMMTUNE_ORDER_ROW_MAJOR;
  problem.layout = transposed ? GEMMTUNE_LAYOUT_NN : GEMMTUNE_LAYOUT_NT;
  problem.m = layer.tokens * layer.topk;
  problem.n = n;
  problem.k = k;
  problem.type_a = layer.type;
  problem.compute = layer.compute;
  problem.bias = biased ? GEMMTUNE_BIAS_PER_COLUMN : GEMMTUNE_BIAS_NONE;
  problem.type_bias = layer.type_bias;
  problem.stride_bias = n;
  problem.grouping = GEMMTUNE_GROUPING_M;
  problem.groups = layer.experts;
  // No later kernel uses the rows of picks that were skipped.
  problem.zero_unused_rows = GEMMTUNE_SWITCH_OFF;
  problem.expected_rows = layer.expected_rows;
  return problem;
}

struct Range {
  std::string_view name;
  const void* pointer;
  int64_t bytes;
  int64_t alignment;

  Address begin() const { return reinterpret_cast<Address>(pointer); }
  bool overlaps(const Range& other) const {
    return bytes > 0 && other.bytes > 0 && begin() < other.begin() + other.bytes && other.begin() < begin() + bytes;
  }
};

void* in_scratch(const gemmtune_experts_operands& operands, int64_t offset) {
  return static_cast<char*>(operands.scratch) + offset;
}

}  // namespace

ExpertsLayer make_experts_layer(const gemmtune_experts_layer& stated) {
  ExpertsLayer layer{.given = stated};
  gemmtune_experts_layer& given = layer.given;
  complete_types(given);
  complete_sizes(given);

  layer.up = grouped_problem(given, 2 * given.intermediate, given.hidden, given.transposed_up != 0, given.up_bias != 0);
  layer.up.lda = given.ldx;
  layer.up.ldb = given.ld_up;
  layer.up.stride_b = given.stride_up;
  layer.up.gate = given.gate;
  layer.up.gate_order = given.gate_order;
  layer.up.gather = 1;
  layer.up.gather_rows = given.tokens;
  layer.down =
      grouped_problem(given, given.hidden, given.intermediate, given.transposed_down != 0, given.down_bias != 0);
  layer.down.ldb = given.ld_down;
  layer.down.stride_b = given.stride_down;
  if (stated.packed_up != nullptr) {
    set_packed("up", *stated.packed_up, (stated.transposed_up | stated.ld_up | stated.stride_up) != 0, layer.up);
  }
  if (stated.packed_down != nullptr) {
    const bool has_strides = (stated.transposed_down | stated.ld_down | stated.stride_down) != 0;
    set_packed("down", *stated.packed_down, has_strides, layer.down);
  }

  const auto reserve = [&layer](int64_t size) {
    return std::exchange(layer.scratch_bytes, layer.scratch_bytes + round_up(size, scratch_alignment));
  };
  const int64_t picks = given.tokens * given.topk, element_bytes = bytes(Type(given.type));
  layer.offsets = reserve(int64_t{4} * given.experts);
  layer.token_of_row = reserve(4 * picks);
  layer.row_of_pick = reserve(4 * picks);
  layer.gated_rows = reserve(picks * given.intermediate * element_bytes);
  layer.result_rows = reserve(picks * given.hidden * element_bytes);
  return layer;
}

void check_experts_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands) {
  const gemmtune_experts_layer& given = layer.given;
  if (operands.scratch_bytes < layer.scratch_bytes) {
    invalid("scratch_bytes is {}, but the layer needs {}", operands.scratch_bytes, layer.scratch_bytes);
  }
  const Type type = Type(given.type);
  const auto matrices = [type](std::string_view name, const void* pointer, Matrix strides, Extent extent,
                               int64_t count) {
    return Range{name, pointer, span_bytes(strides, extent, count, type), bytes(type)};
  };
  const auto vector = [](std::string_view name, const void* pointer, int64_t count, int64_t element_bytes) {
    return Range{name, pointer, count * element_bytes, element_bytes};
  };
  const auto weights = [&](const Range& plain, const gemmtune_weights_info* packed) {
    return packed != nullptr ? Range{plain.name, plain.pointer, packed->bytes, max_alignment} : plain;
  };
  const int64_t picks = given.tokens * given.topk, bias_bytes = bytes(from_number<Type>("type_bias", given.type_bias));
  const Range ranges[] = {
      matrices("y", operands.y, {.ld = given.ldy}, {given.tokens, given.hidden}, 1),
      {"scratch", operands.scratch, layer.scratch_bytes, scratch_alignment},
      matrices("x", operands.x, {.ld = given.ldx}, {given.tokens, given.hidden}, 1),
      weights(matrices("up", operands.up, {0, given.ld_up, given.stride_up}, up_extent(given), given.experts),
              given.packed_up),
      weights(matrices("down", operands.down, {0, given.ld_down, given.stride_down}, down_extent(given), given.experts),
              given.packed_down),
      vector("topk_ids", operands.topk_ids, picks, given.id_bytes),
      vector("topk_weights", operands.topk_weights, picks, bytes(Type(given.type_topk_weights))),
      vector("up_bias", operands.up_bias, given.up_bias ? given.experts * layer.up.n : 0, bias_bytes),
      vector("down_bias", operands.down_bias, given.down_bias ? given.experts * layer.down.n : 0, bias_bytes)};
  for (const Range& range : ranges) {
    if (range.bytes == 0) continue;
    if (range.pointer == nullptr) invalid("{} is NULL, but this layer needs it", range.name);
    if (range.begin() % range.alignment != 0) {
      invalid("{} is {:#x}, but must be a multiple of {}", range.name, range.begin(), range.alignment);
    }
    for (const Range* written : {&ranges[0], &ranges[1]}) {
      if (written != &range && written->overlaps(range))
        invalid("{} overlaps {}, but must not", written->name, range.name);
    }
  }
}

gemmtune_operands up_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands) {
  return {.a = operands.x,
          .b = operands.up,
          .d = in_scratch(operands, layer.gated_rows),
          .bias = operands.up_bias,
          .offsets = static_cast<int32_t*>(in_scratch(operands, layer.offsets)),
          .gather_indices = static_cast<int32_t*>(in_scratch(operands, layer.token_of_row))};
}

gemmtune_operands down_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands) {
  return {.a = in_scratch(operands, layer.gated_rows),
          .b = operands.down,
          .d = in_scratch(operands, layer.result_rows),
          .bias = operands.down_bias,
          .offsets = static_cast<int32_t*>(in_scratch(operands, layer.offsets))};
}

}  // namespace gemmtune
