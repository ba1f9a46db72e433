#include "weights/schemes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "workload/models/section.hpp"

namespace gemmtune::weights {
namespace {

using workload::awq_storage;
using workload::has_word;
using workload::Section;
using workload::Target;
using workload::Targets;

Targets for_all(Scheme scheme) { return {{.storage = std::move(scheme), .is_default = true}}; }

// The formats whose tensors say all that there is to know.
Targets evident_targets() {
  Targets targets;
  for (const Scheme& scheme :
       {mx_storage(Writer::gpt_oss, Type::packed_fp4), mx_storage(Writer::compressed_tensors, Type::packed_fp4),
        mx_storage(Writer::compressed_tensors, Type::packed_fp8), nvfp4_storage(Writer::compressed_tensors),
        nvfp4_storage(Writer::modelopt), Scheme{Writer::fp8, Type::packed_fp8}}) {
    targets.push_back({.storage = scheme});
  }
  return targets;
}

Targets targets_of(const Json& json) {
  const Section settings(json);
  const std::string method = settings.text("quant_method");
  // The files that hold these settings apart from config.json name no method.
  const auto unnamed_with = [&](std::string_view key) { return method.empty() && settings.has(key); };
  if (unnamed_with("quantization")) return modelopt_targets(Section(settings["quantization"]));
  if (method.starts_with("modelopt") || unnamed_with("quant_algo")) {
    return modelopt_targets(settings.has("quantization") ? Section(settings["quantization"]) : settings);
  }
  if (method == "awq" || unnamed_with("w_bit")) return for_all(awq_storage(json));
  if (method == "gptq" || unnamed_with("desc_act")) return workload::gptq_targets(json);
  if (has_word("compressed-tensors compressed_tensors", method) || unnamed_with("config_groups")) {
    if (settings["config_groups"].empty())
      invalid("config_groups is missing or empty, but must say how the weights are quantised");
    return compressed_targets(settings);
  }
  if (has_word("fp8 fbgemm_fp8", method)) return for_all(fp8_storage(settings));
  if (method == "mxfp4") return for_all(mx_storage(Writer::gpt_oss, Type::packed_fp4));
  if (method == "mxfp8") return for_all(mx_storage(Writer::fp8, Type::packed_fp8));
  return for_all({.refusal = format("quant_method is {:.40}, but must be gptq, awq, compressed-tensors, modelopt, fp8, "
                                    "fbgemm_fp8, mxfp4 or mxfp8",
                                    json_text(settings["quant_method"]))});
}

}  // namespace

Config::Config(std::string_view text) try {
  // A mixture-of-experts may list every expert's layers.
  const Json json = parse_json(text, {.max_members = 200'000});
  if (!json.is_object()) invalid("it is {:.40}, but must be a JSON object", json_text(json));
  is_empty_ = json.empty();
  targets_ = is_empty_ ? evident_targets() : targets_of(json);
} catch (const Error& error) {
  fail(error.status(), "in quantization_config, {}", error.what());
}

std::vector<Scheme> Config::schemes_of(std::string_view layer) const {
  if (const Target* named = layer.empty() ? nullptr : find_target(targets_, {std::string(layer)}))
    return {named->storage};
  const bool only_defaults = !layer.empty() && std::ranges::any_of(targets_, &Target::is_default);
  std::vector<Scheme> schemes;
  for (const bool defaults : {true, false}) {
    for (const Target& target : targets_) {
      const bool is_new = std::ranges::find(schemes, target.storage) == schemes.end();
      if (target.is_default == defaults && (defaults || !only_defaults) && is_new) schemes.push_back(target.storage);
    }
  }
  return schemes;
}

}  // namespace gemmtune::weights
