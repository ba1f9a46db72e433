// Where each of a checkpoint's columns goes in a packed line, so that a packed group lies within one of its groups.
#pragma once

#include <cstdint>
#include <vector>

#include "weights/source.hpp"

namespace gemmtune::weights {

struct ColumnOrder {
  int64_t depth;                 // the places that are used, with the padding between groups
  std::vector<int32_t> columns;  // the column at each place, or -1; empty if every column keeps its place
  std::vector<int32_t> groups;   // the checkpoint's group for each packed one

  int32_t column_at(int64_t place) const {
    return place >= depth ? -1 : columns.empty() ? static_cast<int32_t>(place) : columns[place];
  }
};

ColumnOrder order_of(const Source& source, int group_size);

}  // namespace gemmtune::weights
