#include "workload/models/quantisation.hpp"

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <utility>

#include "workload/models/section.hpp"

namespace gemmtune::workload {
namespace {

ModuleSet modules_in(const Section& settings, std::initializer_list<const char*> lists) {
  ModuleSet modules;
  for (const char* list : lists) modules.add_all(settings[list]);
  return modules;
}

}  // namespace

void Quantisation::read(const Json& json) {
  const Section settings(json);
  if (json.empty()) return;
  const std::string method = settings.text("quant_method");
  const bool modelopt = json.contains("quant_algo") || method.starts_with("modelopt");
  if (modelopt) {
    const Section own(settings["quantization"].is_object() ? settings["quantization"] : json);
    passes_.push_back({modelopt_targets(own), modules_in(own, {"ignore", "exclude_modules"})});
    if (method != "fp8") return;
  }
  if (has_word("compressed-tensors compressed_tensors", method) || (!modelopt && settings.has("config_groups"))) {
    return passes_.push_back({compressed_targets(settings), modules_in(settings, {"ignore"})});
  }
  method == "gptq" ? read_gptq(json) : read_method(json);
}

void Quantisation::read_gptq(const Json& json) {
  const Section settings(json);
  Pass pass{gptq_targets(json)};
  settings.is_on("lm_head") ? pass.targets.back().modules.add("re:.*lm_head$") : pass.ignored.add("lm_head");
  pass.ignored.add("visual");
  for (const Json& modules : settings["modules_in_block_to_quantize"]) {
    if (!pass.only) pass.only.emplace().add("lm_head");
    pass.only->add_all(modules);
  }
  passes_.push_back(std::move(pass));
}

// The methods that have one scheme for all their layers.
void Quantisation::read_method(const Json& json) {
  const Section settings(json, "quant_method=quantised");
  const std::string method = settings.text("quant_method");
  Scheme scheme = method == "fp8"   ? fp8_scheme(settings)
                  : method == "awq" ? weight_only_scheme(method, awq_storage(json))
                                    : named_scheme(method);
  Pass pass{.ignored =
                modules_in(settings, {"modules_to_not_convert", "ignored_layers", "exclude", "llm_int8_skip_modules"})};
  if (method == "mxfp4") {  // gpt-oss's method, which quantises the weights of the experts and nothing else
    scheme = weight_only_scheme(method, *scheme.weights);
    pass.only.emplace().add("experts");
  }
  pass.targets.push_back({.scheme = scheme, .is_default = true});
  passes_.push_back(std::move(pass));
}

Scheme Quantisation::scheme_of(const ModuleNames& names, bool only_by_name) const {
  for (const Pass& pass : passes_) {
    if (pass.ignored.has(names) || (pass.only && !pass.only->has(names))) continue;
    if (const Target* target = find_target(pass.targets, names)) return target->scheme;
    const auto last = std::find_if(pass.targets.rbegin(), pass.targets.rend(), std::mem_fn(&Target::is_default));
    if (!only_by_name && last != pass.targets.rend() && !last->scheme.name.empty()) return last->scheme;
  }
  return {};
}

bool Quantisation::numbers_experts() const {
  return std::ranges::any_of(passes_, [](const Pass& pass) {
    return pass.ignored.numbers_experts() ||
           std::ranges::any_of(pass.targets, [](const Target& target) { return target.modules.numbers_experts(); });
  });
}

}  // namespace gemmtune::workload
