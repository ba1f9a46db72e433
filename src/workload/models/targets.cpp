#include "workload/models/targets.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace gemmtune::workload {
namespace {

constexpr size_t max_schemes = 64, max_dynamic_patterns = 1000;

Target gptq_target(const Json& settings, const Json& changes) {
  const Storage storage = gptq_storage(settings, changes);
  return {weight_only_scheme("gptq", storage), storage};
}

// Whether a rotation must be applied to a layer's inputs or outputs as the model runs.
bool transforms_activations(const Section& settings) {
  for (const Json& group : Section(settings["transform_config"])["config_groups"]) {
    for (const Json& use : Section(group)["apply"]) {
      if (has_word("input output", Section(use).text("location"))) return true;
    }
  }
  return false;
}

Target modelopt_target(const Section& settings) {
  const Storage storage = modelopt_storage(settings);
  return {modelopt_scheme(settings.text("quant_algo"), storage), storage};
}

}  // namespace

// Each key of `dynamic` is a regular expression. One that follows "-:" leaves its modules unquantised.
Targets gptq_targets(const Json& settings) {
  const Section section(settings);
  const Json& dynamic = section["dynamic"];
  if (dynamic.size() > max_dynamic_patterns) invalid("dynamic has more than {} patterns", max_dynamic_patterns);
  Targets targets;
  for (const auto& [key, changes] : dynamic.items()) {
    const bool excludes = key.starts_with("-:");
    Target& target = targets.emplace_back(excludes ? Target{} : gptq_target(settings, changes));
    if (excludes) target.storage.refusal = format("dynamic has \"{:.80}\", so it is not quantised", key);
    target.modules.add("re:" + key.substr(excludes || key.starts_with("+:") ? 2 : 0));
  }
  targets.emplace_back(gptq_target(settings, {})).is_default = true;
  return targets;
}

Targets compressed_targets(const Section& settings) {
  if (settings["config_groups"].size() > max_schemes) invalid("there are more than {} config_groups", max_schemes);
  const bool rotates = transforms_activations(settings);
  Targets targets;
  for (const auto& [name, members] : settings["config_groups"].items()) {
    const Section group(members);
    Storage storage = compressed_storage(group, (group.has("format") ? group : settings).text("format"));
    if (rotates) storage = {.refusal = "transform_config rotates activations, which packed weights cannot do"};
    // A preset's name may stand for its settings, with only the targets below it.
    const bool is_preset = !members.is_object();
    const Json& modules = is_preset ? members : group["targets"];
    Target& target =
        targets.emplace_back(Target{is_preset ? Scheme{lower(name)} : group_scheme(group, storage), storage});
    target.modules.add_all(modules);
    target.is_default = modules.is_null() || std::find(modules.begin(), modules.end(), "Linear") != modules.end();
  }
  return targets;
}

Targets modelopt_targets(const Section& settings) {
  Targets targets;
  for (const auto& [module, own] : settings["quantized_layers"].items()) {
    const Target wanted = modelopt_target(Section(own));
    auto target = std::ranges::find(targets, wanted.scheme, &Target::scheme);
    if (target == targets.end()) target = targets.insert(target, wanted);
    if (targets.size() > max_schemes) invalid("quantized_layers has more than {} algorithms", max_schemes);
    target->modules.add(module);
  }
  if (settings.text("quant_algo") != "mixed_precision") {
    targets.emplace_back(modelopt_target(settings)).is_default = true;
  }
  if (targets.empty()) {
    invalid("quant_algo is MIXED_PRECISION, but there is no quantized_layers to say which layer has what");
  }
  return targets;
}

const Target* find_target(const Targets& targets, const ModuleNames& names) {
  for (const auto has : {&ModuleSet::has_by_name, &ModuleSet::has_by_pattern}) {
    for (const Target& target : targets) {
      if ((target.modules.*has)(names)) return &target;
    }
  }
  return nullptr;
}

}  // namespace gemmtune::workload
