// Packed weights as an operand: the rules on their description, and where their parts lie in the one buffer.
#pragma once

#include <cstdint>

#include "base/arithmetic.hpp"
#include "common/packed.h"
#include "gemmtune/gemmtune.h"
#include "model/buffers.hpp"

namespace gemmtune {

// The latest version of the format. Every earlier one is read too.
inline constexpr int packed_version = 1;
// The description that comes before the first matrix.
inline constexpr int packed_header_bytes = 256;

// The parts of a matrix, in the order in which they lie.
inline constexpr Role packed_roles[] = {Role::b, Role::scale_b, Role::group_scales, Role::zero_points, Role::k_order};

// The codes of one line of `k` weights.
inline int64_t padded_depth(const Operand& weights, int64_t k) {
  return round_up(k + weights.packing.k_padding, kernel::packed_depth_step);
}

// The weights that share a scale and a zero point once packed, if a checkpoint's groups have `depth` of them. Both are
// 0 for a line that is one group. Zero points belong to groups, so such a line is cut into the largest if it has one.
int packed_group_size(int64_t depth, bool zero_points);

// Throws unless B's packing suits its type and the rest of the problem. Resets what does not apply.
void check_packed(Problem& problem);

// Throws unless this release reads that version, which `argument` names. 0 means 1.
void check_packed_version(std::string_view argument, int version);

struct PackedLayout {
  ByRole<int64_t> offsets;  // of the first matrix's parts, from the buffer's start; 0 for a part that it lacks
  int64_t matrix_bytes;     // from one matrix to the next

  int64_t bytes(int64_t matrices) const { return packed_header_bytes + matrices * matrix_bytes; }
};

// Of B. `shape_of` gives each part's extents, and its rows have no gaps.
PackedLayout packed_layout(const Problem& problem);

// What gemmtune_weights_problem does.
void set_weights(const gemmtune_weights_info& info, gemmtune_problem& problem);

// A checked problem that has these weights as its B, for their layout.
Problem problem_of(const gemmtune_weights_info& info);

}  // namespace gemmtune
