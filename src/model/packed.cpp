#include "model/packed.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.hpp"
#include "model/call.hpp"

namespace gemmtune {
namespace {

constexpr int part_alignment = 128;  // a cache line
constexpr int least_group = 16, most_group = 256;

void check_groups(Type codes, Packing& packing) {
  const int size = packing.group_size;
  if (size != 0 && (size < least_group || size > most_group || !std::has_single_bit(unsigned(size)))) {
    invalid("group_size is {}, but must be 16, 32, 64, 128 or 256, or 0 for one scale to a line", size);
  }
  if (size == 0) packing.scale_type = Type::f32;
  const Type scales = packing.scale_type;
  const bool fits = is_half(scales) || scales == Type::f32 || (scales == Type::e8m0 && !is_packed_integer(codes)) ||
                    (scales == Type::e4m3 && codes == Type::packed_fp4);
  if (!fits) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "the group scales of {} are {}, but must be f16, bf16 or f32, or e8m0 for float codes, or e4m3 for packed_fp4",
         name(codes), name(scales));
  }
  if (packing.zero_points && (size == 0 || !is_packed_integer(codes))) {
    invalid("zero_points is set with {} and a group_size of {}, but needs integer codes in groups", name(codes), size);
  }
}

void check_order(const Packing& packing, int64_t k) {
  const int64_t most = packing.act_order ? max_size - k : 0;
  if (packing.k_padding < 0 || packing.k_padding > most) {
    invalid("k_padding is {}, but must be from 0 to {} {} act_order", packing.k_padding, most,
            packing.act_order ? "with" : "without");
  }
}

}  // namespace

int packed_group_size(int64_t depth, bool zero_points) {
  if (depth == 0) return zero_points ? most_group : 0;
  return static_cast<int>(std::gcd(round_up(depth, least_group), most_group));
}

void check_packed(Problem& problem) {
  Operand& weights = problem.b;
  if (!is_packed(weights.type)) {
    if (weights.packing == Packing{}) return;
    invalid("B is {}, but group_size, its scales' type, zero_points, act_order and k_padding describe packed weights",
            name(weights.type));
  }
  if (!weights.k_major) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "the layout is {}, but packed weights are n lines of k, which is nt or tt",
         name(problem.layout()));
  }
  if (problem.pointer_batch || problem.grouping == Grouping::k) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "B is {}, which goes with neither pointer_batch nor grouping k",
         name(weights.type));
  }
  check_groups(weights.type, weights.packing);
  check_order(weights.packing, problem.k);
  weights.scale = Scale::vector;
  weights.alignment = max_alignment;
}

void check_packed_version(std::string_view argument, int version) {
  if (version >= 0 && version <= packed_version) return;
  fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "{} is {}, but this release reads packed weights only up to version {}", argument,
       version, packed_version);
}

PackedLayout packed_layout(const Problem& problem) {
  PackedLayout layout{};
  for (const Role role : packed_roles) {
    const std::optional<Shape> shape = shape_of(problem, role);
    if (!shape) continue;
    layout.offsets[role] = packed_header_bytes + layout.matrix_bytes;
    layout.matrix_bytes += round_up(shape->extent.rows * shape->extent.columns * bytes(shape->type), part_alignment);
  }
  return layout;
}

void set_weights(const gemmtune_weights_info& info, gemmtune_problem& problem) {
  if (const Type type = from_number<Type>("the weights' type", info.type); !is_packed(type)) {
    invalid("the weights' type is {}, but must be one of the packed types", name(type));
  }
  problem.order = GEMMTUNE_ORDER_ROW_MAJOR;
  problem.layout = GEMMTUNE_LAYOUT_NT;
  problem.n = info.n;
  problem.k = info.k;
  problem.type_b = info.type;
  if (info.experts != 0) problem.groups = info.experts;
  problem.packed_version = info.version;
  problem.group_size = info.group_size;
  problem.type_group_scale = info.type_group_scale;
  problem.zero_points = info.zero_points;
  problem.act_order = info.act_order;
  problem.k_padding = info.k_padding;
}

Problem problem_of(const gemmtune_weights_info& info) {
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  problem.m = 1;
  problem.type_a = GEMMTUNE_TYPE_BF16;
  if (info.experts != 0) problem.grouping = GEMMTUNE_GROUPING_M;
  set_weights(info, problem);
  return make_request(problem).problem;
}

}  // namespace gemmtune
