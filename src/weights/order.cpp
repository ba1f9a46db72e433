#include "weights/order.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "model/problem.hpp"

namespace gemmtune::weights {

ColumnOrder order_of(const Source& source, int group_size) {
  const int64_t k = source.k;
  if (group_size == 0) return {k};
  const auto group_of = [&](int64_t column) -> int64_t {
    if (!source.group_of_column.empty()) return source.group_of_column[column];
    return source.group_depth != 0 ? column / source.group_depth : 0;
  };
  ColumnOrder order{k};
  bool stays = true;
  for (int64_t first = 0; first < k && stays; first += group_size) {
    const int64_t group = group_of(first), last = std::min(first + group_size, k) - 1;
    stays = group_of(last) == group;
    for (int64_t column = first; column < last && !source.group_of_column.empty(); ++column) {
      stays &= group_of(column) == group;
    }
    order.groups.push_back(static_cast<int32_t>(group));
  }
  if (stays) return order;

  // A counting sort, which keeps the columns of a group in their order.
  std::vector<int64_t> next_place(source.groups);
  for (int64_t column = 0; column < k; ++column) ++next_place[group_of(column)];
  order.groups.clear();
  for (int32_t group = 0; group < source.groups; ++group) {
    const int64_t count = std::exchange(next_place[group], std::ssize(order.groups) * group_size);
    if (count != 0) order.depth = next_place[group] + count;
    order.groups.insert(order.groups.end(), ceil_div(count, group_size), group);
  }
  if (order.depth > max_size) invalid("padding the groups of {} takes k past {}", source.label, max_size);
  order.columns.assign(order.depth, -1);
  for (int32_t column = 0; column < k; ++column) order.columns[next_place[group_of(column)]++] = column;
  return order;
}

}  // namespace gemmtune::weights
