// The problems of the contract suite that have packed weights.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host_gemm.hpp"

namespace gemmtune::test {

// One for each code path, with its variant.
std::vector<std::pair<Problem, std::string_view>> packed_rows();

// Each size of group with each width of scale, in each kernel: a load brings the scales of one, two or four groups.
std::vector<std::pair<Problem, std::string>> plane_rows();

// Gives a problem with 16-bit inputs these codes as its B, with a random packing and perhaps a gate or groups.
Problem with_random_packing(Problem problem, Type codes, Random& random);

}  // namespace gemmtune::test
