#pragma once

#include <string>
#include <vector>

#include "api/boundary.hpp"
#include "workload/workload.hpp"

namespace gemmtune::api {

template <>
inline constexpr size_t least_size<gemmtune_workload> = 64;
template <>
inline constexpr size_t least_size<gemmtune_tune_options> = 40;

// A list that ends with NULL. A NULL list is empty.
std::vector<std::string> texts_of(const char* const* list);

// Reads its files.
workload::Workload workload_of(const gemmtune_workload* given);

}  // namespace gemmtune::api
