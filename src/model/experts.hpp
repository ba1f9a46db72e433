// A routed layer of experts as two grouped GEMMs, and the scratch memory between its kernels.
#pragma once

#include <cstdint>

#include "model/call.hpp"

namespace gemmtune {

struct ExpertsLayer {
  gemmtune_experts_layer given;  // with its defaults filled in
  gemmtune_problem up, down;

  // Where each buffer lies in the scratch memory.
  int64_t offsets, token_of_row, row_of_pick, gated_rows, result_rows;
  int64_t scratch_bytes;

  bool empty() const { return given.tokens == 0; }
};

// Throws a message in the caller's own terms.
ExpertsLayer make_experts_layer(const gemmtune_experts_layer& given);

// Throws if a pointer is missing or misaligned, or if y or the scratch memory overlaps another buffer.
void check_experts_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands);

// Those of the two GEMMs.
gemmtune_operands up_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands);
gemmtune_operands down_operands(const ExpertsLayer& layer, const gemmtune_experts_operands& operands);

}  // namespace gemmtune
