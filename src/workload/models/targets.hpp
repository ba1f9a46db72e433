// Which modules a quantisation's settings give each of their schemes to. The packer and the reader of a model's
// configuration both ask here, so they cannot disagree about a layer.
#pragma once

#include <vector>

#include "workload/models/module_set.hpp"
#include "workload/models/schemes.hpp"

namespace gemmtune::workload {

struct Target {
  Scheme scheme;
  Storage storage;  // of the weights, or why they cannot be packed
  ModuleSet modules;
  bool is_default = false;  // it is also for the linear layers that no target names
};

using Targets = std::vector<Target>;

// One for each pattern of `dynamic`, and then the default.
Targets gptq_targets(const Json& settings);

// One for each of compressed-tensors' config_groups.
Targets compressed_targets(const Section& settings);

// One for each algorithm of `quantized_layers`, and then the default unless the precision is mixed.
Targets modelopt_targets(const Section& settings);

// The first target that names the module or, failing that, the first whose pattern fits it. Null if there is none.
const Target* find_target(const Targets& targets, const ModuleNames& names);

}  // namespace gemmtune::workload
