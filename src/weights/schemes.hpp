// Reads a `quantization_config`, and says how a layer may be stored.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workload/models/targets.hpp"

namespace gemmtune::weights {

using workload::Cover;
using workload::Writer;
using Scheme = workload::Storage;

class Config {
 public:
  explicit Config(std::string_view json);

  // Whether it says nothing, so that only the tensors can tell the format.
  bool is_empty() const { return is_empty_; }
  // One scheme if the config and the layer's name, which may be empty, decide it. Otherwise all that it may have.
  std::vector<Scheme> schemes_of(std::string_view layer) const;

 private:
  bool is_empty_;
  workload::Targets targets_;
};

}  // namespace gemmtune::weights
