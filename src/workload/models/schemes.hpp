// How one layer is quantised, under each tool's words for it.
#pragma once

#include <optional>
#include <string>

#include "model/types.hpp"
#include "workload/fields.hpp"
#include "workload/models/storage.hpp"

namespace gemmtune::workload {

struct Scheme {
  std::string name;          // for messages, such as "awq"; empty for a layer that is not quantised
  std::optional<Type> type;  // of both operands; none if gemmtune has no such GEMM
  Scale scale_a = Scale::none, scale_b = Scale::none;
  std::optional<Storage> weights;  // none if gemmtune cannot pack them
  bool weight_only = false;        // the checkpoint leaves the activations as they are

  bool operator==(const Scheme&) const = default;
};

// By ModelOpt's quant_algo, or by transformers' quant_method.
Scheme named_scheme(const std::string& name);
Scheme weight_only_scheme(const std::string& name, const Storage& storage);
Scheme modelopt_scheme(const std::string& algorithm, const Storage& storage);
Scheme fp8_scheme(const Section& settings);

// Of one of compressed-tensors' config_groups.
Scheme group_scheme(const Section& group, const Storage& storage);

// Whether each layer may sort its `k` columns in an order of its own. One group alone needs no sorting.
bool has_own_order(const Storage& weights, int64_t k);

// The fields of B once lines of `k` such weights are packed.
Fields packed_fields(const Storage& weights, int64_t k, std::string_view model_type);

}  // namespace gemmtune::workload
