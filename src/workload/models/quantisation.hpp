// Which of a model's layers are quantised, and how: the settings of transformers, GPTQ, compressed-tensors and
// ModelOpt.
#pragma once

#include <optional>
#include <vector>

#include "model/json.hpp"
#include "workload/models/targets.hpp"

namespace gemmtune::workload {

class Quantisation {
 public:
  // Takes a `quantization_config`, or the `quantization` of an hf_quant_config.json. What was read first goes first.
  void read(const Json& settings);

  // With `only_by_name`, a setting for all linear layers does not apply.
  Scheme scheme_of(const ModuleNames& names, bool only_by_name) const;
  bool numbers_experts() const;

 private:
  // ModelOpt may quantise some layers of a model that is FP8 already, which makes two.
  struct Pass {
    Targets targets;
    ModuleSet ignored;
    std::optional<ModuleSet> only;  // if the pass reaches no other modules
  };

  void read_gptq(const Json& settings);
  void read_method(const Json& settings);

  std::vector<Pass> passes_;
};

}  // namespace gemmtune::workload
