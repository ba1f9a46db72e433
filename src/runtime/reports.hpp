// The parts of JSON reports that the C interface and the command line share.
#pragma once

#include <optional>

#include "catalog/catalog.hpp"
#include "model/json.hpp"

namespace gemmtune::runtime {

Json estimate_json(const catalog::Estimate& estimate);

// The record, and which instruction multiplies if the winner is one of our kernels.
Json result_json(const Device& device, const Record& record);

// The time of `record` over that of the same problem in the native layout. Empty unless both are known, and of one
// origin.
std::optional<double> relative_time(const Record& record, const std::optional<Record>& native);

// Adds "native" and "relative_time" to the result of `record`.
void add_frontier_fields(Json& result, const Record& record, const std::optional<Record>& native);

}  // namespace gemmtune::runtime
