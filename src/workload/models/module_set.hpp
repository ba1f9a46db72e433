// The modules that a list in a quantisation's settings names.
#pragma once

#include <functional>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include "model/json.hpp"

namespace gemmtune::workload {

// The dotted paths that one module may have in a checkpoint.
using ModuleNames = std::vector<std::string>;

class ModuleSet {
 public:
  // Any run of a dotted path, which may have wildcards, or "re:" and a regular expression for the start of a path.
  // Throws if that is malformed, or past the limit on patterns.
  void add(const std::string& entry);

  // Adds each text of a JSON list.
  void add_all(const Json& list);

  bool has_by_name(const ModuleNames& names) const;
  bool has_by_pattern(const ModuleNames& names) const;
  bool has(const ModuleNames& names) const { return has_by_name(names) || has_by_pattern(names); }
  // Whether an entry may pick some of a layer's experts and not others.
  bool numbers_experts() const { return numbers_experts_; }

 private:
  std::set<std::string, std::less<>> runs_;  // each begins and ends with a dot
  std::vector<std::string> wildcards_;
  std::vector<std::regex> expressions_;
  bool numbers_experts_ = false;
};

}  // namespace gemmtune::workload
