// What the kernels that dequantise packed weights in registers share on the host. They all swap their operands, so in
// their views the weights are A.
#pragma once

#include <vector>

#include "catalog/cost.hpp"
#include "catalog/operands.hpp"

namespace gemmtune::catalog {

// What the main kernel finds of B's packing, after any repack.
kernel::PackingConfig packing_config(const Problem& problem, const Parameters& parameters);

// Each useful choice of repack_a and scale_sums, swapped.
std::vector<Parameters> dequantising_choices(const Device& device, const Problem& problem);

Refusal check_dequantising(const Problem& problem, const Parameters& parameters);

// Whether a decode's few activations would fill several tiles of this width, each of which reads all the weights.
inline bool reads_weights_again(const Problem& view, int tile_n) { return view.n <= 16 && tile_n < view.n; }

// The shared memory of one K block's group scales and zero points, as in packed/staged_planes.cuh.
int plane_bytes(const Problem& view, const Parameters& parameters);

// The 16-value steps that share their scales, of the `steps` that a warp takes of each K block.
int group_steps(const Problem& view, int steps);

// That a lane needs to dequantise `strips` strips: their codes, scales and zero points.
int dequantising_registers(const Problem& view, int strips);

// What it takes to dequantise a K block once, and to scale its sums. The same issue slots serve the loop's
// `other_instructions`, which are those of all its warps but for their MMAs.
Dequantising dequantising_cost(const Problem& view, const Parameters& parameters, double other_instructions);

}  // namespace gemmtune::catalog
