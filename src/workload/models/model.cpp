// From a Hugging Face config.json to problems: finds the family, and gives each of its layers a type.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/file.hpp"
#include "workload/collector.hpp"
#include "workload/json_text.hpp"
#include "workload/lines.hpp"
#include "workload/models/blocks.hpp"
#include "workload/models/quantisation.hpp"
#include "workload/type_names.hpp"

namespace gemmtune::workload {
namespace {

constexpr int64_t max_experts_named = 4096;

// One GEMM, and how many of the model's blocks run it.
struct Linear {
  Layer layer;
  int64_t outputs, inputs;
  bool bias;
  Role role;
  Scheme scheme;
  int64_t groups = 0;  // of experts that run as one grouped GEMM; 0 for a plain one
  bool gated = false;
};

const Json& text_config_of(const Json& config) {
  const Section whole(config);
  for (const char* key : {"text_config", "llm_config", "language_config"}) {
    if (whole[key].is_object()) return whole[key];
  }
  return config;
}

const Family& family_of(const Json& config, Collector& collector) {
  std::string type = Section(text_config_of(config)).text("model_type");
  for (const char* key : {"model_type", "_class_name"}) {
    if (type.empty()) type = Section(config).text(key);
  }
  if (const Family* known = find_family(type)) return *known;
  const Family& family = like_llama(text_config_of(config), type);
  collector.note(format("model_type \"{:.80}\" is not known, so its layers are taken to be like Llama's", type));
  return family;
}

// `changes` is such as "up_proj>fc1 down_proj>fc2".
std::string renamed(std::string path, std::string_view changes) {
  for (const std::string_view change : words_of(changes))
    path = replaced(path, before(change, ">"), after(change, ">"));
  return path;
}

class Model {
 public:
  Model(const Json& config, Collector& collector)
      : collector_(collector),
        options_(collector.options()),
        family_(family_of(config, collector)),
        whole_(config),
        text_(text_config_of(config), family_.defaults),
        nested_(&text_config_of(config) != &config || whole_.has("vision_config")) {}

  void report() {
    if (options_.tokens.empty())
      invalid("a model's configuration has no m, so give --tokens, such as 1,16,128 or 1..8192");
    if (forced_name().empty()) read_quantisation();
    for (const Group& group : text_groups(family_, text_, options_.tensor_parallel)) add(group);
    if (has_head()) add(head_group(family_, text_, options_.tensor_parallel));
    const bool known_vision = !family_.vision.empty() && whole_.has("vision_config");
    if (known_vision) {
      const Section vision(whole_["vision_config"], family_.vision);
      for (const Group& group : vision_groups(vision, options_.tensor_parallel)) add(group);
    }
    const auto is_grouped = [](const Linear& linear) { return linear.groups > 0; };
    if (options_.grouped_experts && std::ranges::none_of(linears_, is_grouped)) {
      collector_.note("the model has no routed experts, so --experts and --ep change nothing");
    }
    const auto packs = [this](const Linear& linear) { return is_packed_layer(linear.scheme); };
    if (options_.weight_only && std::ranges::none_of(linears_, packs)) {
      collector_.note("the model has no weights that gemmtune can pack, so --weight-only gives none");
    }
    for (const Linear& linear : linears_) {
      const double weights = double(linear.outputs) * double(linear.inputs) *
                             double(linear.layer.copies * std::max(linear.layer.experts, linear.groups));
      collector_.add_layer(linear.layer, weights, [&] { return fields_of(linear); });
    }
    for (const std::string_view tower : {"vision_config", "audio_config"}) {
      if (!whole_.has(tower) || (known_vision && tower == "vision_config")) continue;
      collector_.add_layer({.name = std::string(tower), .takes_tokens = false}, 0, [tower]() -> Fields {
        unsupported("{}: its layers are not known; gemmtune.torch.prepare takes them from the model", tower);
      });
    }
  }

 private:
  void read_quantisation() {
    const Json* settings = &whole_["quantization_config"];
    for (const Json* other : {&text_["quantization_config"], &whole_["compression_config"]}) {
      if (settings->is_null()) settings = other;
    }
    // Older releases of ModelOpt and of AutoGPTQ leave config.json as it was, and write their settings beside it.
    if (!settings->contains("quant_algo")) read_file_beside("hf_quant_", Json::object());
    if (settings->is_null()) read_file_beside("quantize_", {{"quant_method", "gptq"}});
    quantisation_.read(*settings);
  }

  // `implied` has what the file may leave out.
  void read_file_beside(std::string_view prefix, const Json& implied) {
    constexpr std::string_view ending = "config.json";
    std::string path = collector_.path();
    if (!path.ends_with(ending)) return;
    path.insert(path.size() - ending.size(), prefix);
    try {
      const std::optional<std::string> text = read_file(path);
      if (!text) return;
      Json file = parse_document(*text);
      Json& stated = file.contains("quantization") ? file["quantization"] : file;
      if (!stated.is_object()) invalid("the settings must be an object");
      for (const auto& [key, value] : implied.items()) stated.emplace(key, Json(value));
      quantisation_.read(stated);
    } catch (const Error& error) {
      invalid("{}: {}", path, error.what());
    }
    collector_.note(format("the quantisation comes from {}", path));
  }

  bool has_head() const {
    for (const Json& architecture : whole_["architectures"]) {
      const std::string name = json_text(architecture);
      if (!contains(name, "Classification") && !contains(name, "QuestionAnswering") && !contains(name, "RewardModel") &&
          (!name.ends_with("Model\"") || contains(name, "Head") || contains(name, "Chat"))) {
        continue;
      }
      collector_.note(format("{:.80} has no lm_head, and any head of its own is left out", name));
      return false;
    }
    return true;
  }

  // Checkpoints name a module as transformers does now, or as the family's first release did.
  ModuleNames names_of(const Group& group, const Projection& part, int64_t expert) const {
    ModuleNames names;
    std::vector<std::string> leaves{has_word(family_.fused, group.name) ? group.name : part.name};
    if (group.module.ends_with('#')) leaves.push_back(group.name);
    for (const std::string& leaf : leaves) {
      const std::string path = group.module.empty() ? leaf : format("{}.{}", group.module, leaf);
      names.push_back(renamed(path, family_.module_names));
      names.push_back(renamed(names.back(), family_.checkpoint_names));
    }
    for (size_t index = 0, count = names.size(); index < count; ++index) {
      const std::string path = names[index] = replaced(names[index], "#", std::to_string(expert));
      if (!nested_) continue;
      names.push_back("language_model." + path);
      if (path.starts_with("model.")) names.push_back(format("model.language_model.{}", after(path, ".")));
    }
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  Scheme scheme_of(const Group& group, const Projection& part) const {
    if (group.role == Role::router) return {};
    const auto of_expert = [&](int64_t expert) {
      return quantisation_.scheme_of(names_of(group, part, expert), group.role == Role::edge);
    };
    Scheme scheme = of_expert(0);
    const int64_t experts = quantisation_.numbers_experts() ? std::min(group.experts, max_experts_named) : 1;
    for (int64_t expert = 1; expert < experts; ++expert) {
      if (of_expert(expert) == scheme) continue;
      invalid("the experts of {} are not all quantised alike; give --dtype", before(group.module, ".#"));
    }
    return scheme;
  }

  // An engine fuses only what is quantised alike. transformers keeps its experts' gate and up as one matrix.
  void add(const Group& group) {
    std::vector<Scheme> schemes;
    int64_t outputs = 0;
    for (const Projection& part : group.parts) {
      schemes.push_back(scheme_of(group, part));
      outputs += part.outputs;
    }
    // Under act-order each layer may sort k in its own way.
    const bool sorted = schemes[0].weights && has_own_order(*schemes[0].weights, group.inputs);
    const bool fused =
        (!options_.unfused && !sorted) || has_word(family_.fused, group.name) || group.module.ends_with('#');
    if (fused && std::ranges::count(schemes, schemes[0]) == std::ssize(schemes)) {
      return add(group, {group.name, outputs}, schemes[0]);
    }
    for (size_t index = 0; index < schemes.size(); ++index) add(group, group.parts[index], schemes[index]);
  }

  void add(const Group& group, const Projection& projection, const Scheme& scheme) {
    const std::string name = group.prefix + projection.name;
    for (Linear& known : linears_) {
      if (known.layer.name == name && known.outputs == projection.outputs && known.inputs == group.inputs &&
          known.bias == group.bias && known.scheme == scheme) {
        known.layer.copies += group.copies;
        return;
      }
    }
    const Layer layer{.name = name, .copies = group.copies, .takes_tokens = group.takes_tokens};
    Linear& linear =
        linears_.emplace_back(Linear{layer, projection.outputs, group.inputs, group.bias, group.role, scheme});
    if (!options_.grouped_experts || !group.module.ends_with('#')) {
      linear.layer.experts = group.experts;
      linear.layer.experts_per_token = group.experts_per_token;
      return;
    }
    if (group.experts % options_.expert_parallel != 0) {
      invalid("--ep is {}, but must divide the number of experts, which is {}", options_.expert_parallel,
              group.experts);
    }
    linear.layer.rows_per_token = group.experts_per_token;
    linear.groups = group.experts / options_.expert_parallel;
    linear.gated = projection.name == "gate_up_proj";
  }

  std::string_view gate() const {
    const std::string activation = text_.text("hidden_act");
    if (activation.empty() || activation == "silu" || activation == "swish") return name(Gate::swiglu);
    if (activation == "gelu") return name(Gate::geglu);
    if (activation == "gelu_pytorch_tanh" || activation == "gelu_new") return name(Gate::geglu_tanh);
    unsupported("the experts' hidden_act is \"{}\", for which there is no gate", activation);
  }

  // As gemmtune_experts runs them. That takes no 8-bit types, whose rows must be quantised and so are already in order.
  void group_experts(const Linear& linear, Fields& fields) const {
    fields["grouping"] = name(Grouping::m);
    fields["groups"] = std::to_string(linear.groups);
    const auto type = try_parse<Type>(field(fields, "dtype"));
    const bool narrow = type && bytes(*type) == 1;
    const bool may_transpose = !narrow && !names_packed_type(field(fields, "b"));
    for (const std::string_view setting : words_of(family_.expert_fields)) {
      const std::string_view key = before(setting, "=");
      if (key == "layout" ? may_transpose : linear.gated) fields.emplace(key, after(setting, "="));
    }
    if (!linear.gated) return;
    if (!fields.contains("gate")) fields["gate"] = gate();
    if (!narrow) fields["gather"] = "true";
  }

  std::string dtype() const {
    for (const Section* section : {&text_, &whole_}) {
      if (section->has("dtype") && section->text("dtype") != "auto") return section->text("dtype");
    }
    return "bf16";
  }

  // The type that the flags give to the weights, in place of the checkpoint's. Empty if there is none.
  std::string_view forced_name() const {
    if (names_packed_type(field(options_.defaults, "b"))) return field(options_.defaults, "b");
    return options_.weight_only ? "" : field(options_.defaults, "dtype");
  }

  bool is_packed_layer(const Scheme& scheme) const {
    return scheme.weights && (scheme.weight_only || options_.weight_only);
  }

  void quantise(const Linear& linear, Fields& fields) const {
    const Scheme& scheme = linear.scheme;
    if (is_packed_layer(scheme)) {
      if (const auto type = try_parse<Type>(fields["dtype"]); !type || !is_half(*type)) {
        unsupported(
            "{} has {} weights, which need f16 or bf16 activations and not {:.80}; give --weight-only --dtype f16",
            linear.layer.name, scheme.name, fields["dtype"]);
      }
      return fields.merge(packed_fields(*scheme.weights, linear.inputs, dtype()));
    }
    if (!scheme.type || options_.weight_only) {
      unsupported("{} has {:.120} weights; with {}", linear.layer.name, scheme.name,
                  scheme.weights         ? "--weight-only they are multiplied by 16-bit activations"
                  : options_.weight_only ? "--weight-only they are left out, since gemmtune cannot pack them"
                                         : "--dtype bf16 it is imported unquantised");
    }
    fields["dtype"] = name(*scheme.type);
    fields.emplace("out_dtype", dtype());
    fields.emplace("scale_a", name(scheme.scale_a));
    fields.emplace("scale_b", name(scheme.scale_b));
  }

  Fields fields_of(const Linear& linear) const {
    Fields fields = options_.defaults;
    const auto forced = try_parse<Type>(forced_name());
    const bool quantised = !linear.scheme.name.empty();
    const auto is_quantised = [](const Linear& other) { return !other.scheme.name.empty(); };
    // Flags for narrow types do not reach the layers that engines keep at 16 bits.
    const bool narrow = forced ? format_of(*forced).bits <= 8 : std::ranges::any_of(linears_, is_quantised);
    if (narrow && !(forced ? linear.role == Role::body : quantised)) {
      const bool keeps_dtype = !forced || is_packed(*forced);  // which is then that of the activations
      std::erase_if(fields, [keeps_dtype](const auto& flag) { return !keeps_dtype || flag.first != "dtype"; });
    }
    if (field(fields, "dtype").empty()) fields["dtype"] = dtype();
    if (quantised) quantise(linear, fields);
    fields["order"] = name(Order::row);
    fields["n"] = std::to_string(linear.outputs);
    fields["k"] = std::to_string(linear.inputs);
    if (linear.bias) fields.emplace("bias", name(Bias::per_column));
    if (linear.groups > 0) group_experts(linear, fields);
    return fields;
  }

  Collector& collector_;
  const Options& options_;
  const Family& family_;
  Section whole_, text_;
  bool nested_;  // the language model is a part of a larger one
  Quantisation quantisation_;
  std::vector<Linear> linears_;
};

}  // namespace

bool read_model_config(const Json& config, Collector& collector) {
  const auto has = [&config](const char* key) { return config.contains(key); };
  if (std::ranges::none_of(std::array{"model_type", "hidden_size", "text_config", "architectures", "_class_name"},
                           has)) {
    if (has("quantization"))
      collector.refuse(0, "it holds only a model's quantisation; give the config.json beside it");
    return false;
  }
  try {
    Model(config, collector).report();
  } catch (const Error& error) {
    collector.refuse(0, error.what());
  }
  return true;
}

}  // namespace gemmtune::workload
