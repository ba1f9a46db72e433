#include "workload/models/schemes.hpp"

#include <nlohmann/json.hpp>
#include <string_view>

#include "model/packed.hpp"

namespace gemmtune::workload {
namespace {

constexpr int64_t nvfp4_group = 16, mx_group = 32;

struct KnownScheme {
  std::string_view names;
  Type type;
  Scale scale_a, scale_b;
};

constexpr KnownScheme known_schemes[] = {
    {"fp8", Type::e4m3, Scale::tensor, Scale::tensor},
    {"fp8_per_channel_per_token fbgemm_fp8", Type::e4m3, Scale::vector, Scale::vector},
    {"nvfp4 nvfp4_awq", Type::nvfp4, Scale::none, Scale::none},
    {"mxfp4", Type::mxfp4, Scale::none, Scale::none},
    {"mxfp8", Type::mxfp8, Scale::none, Scale::none},
    {"w8a8_sq_per_channel", Type::i8, Scale::tensor, Scale::vector},
    {"w8a8_int8", Type::i8, Scale::vector, Scale::vector},
};

std::optional<Storage> if_packable(const Storage& storage) {
  return storage.refusal.empty() ? std::optional(storage) : std::nullopt;
}

// What the tool writes. The packer goes by the tensors themselves.
std::string_view usual_scale_type(const Storage& weights, std::string_view model_type) {
  if (weights.cover == Cover::block && weights.codes == Type::packed_fp8) return "f32";
  const bool in_bytes = weights.codes == Type::packed_fp4 || weights.depth == mx_group;
  if (weights.byte_scales != Type{} && in_bytes) return name(weights.byte_scales);
  if (weights.writer == Writer::gptq || weights.writer == Writer::awq) return "f16";
  return weights.writer == Writer::modelopt ? "f32" : model_type;
}

// Both -1 and null stand for a whole line.
int64_t group_in(const Section& settings, std::string_view key) {
  return settings[key] == -1 ? 0 : settings.size_or(key, 0);
}

std::string strategy_of(const Section& operand) {
  if (operand.has("strategy")) return operand.text("strategy");
  return group_in(operand, "group_size") > 0 ? "group" : operand["group_size"] == -1 ? "channel" : "tensor";
}

// The scales of one operand under compressed-tensors. None if gemmtune has no such mode.
std::optional<Scale> scale_of(const Section& operand) {
  const int64_t group = group_in(operand, "group_size");
  const std::string strategy = strategy_of(operand);
  if (strategy == "tensor") return Scale::tensor;
  if (has_word("channel token", strategy)) return Scale::vector;
  if (has_word("group tensor_group", strategy) && group == nvfp4_group) return Scale::block_1x16;
  if (strategy == "group" && group == mx_group) return Scale::block_1x32;
  if (strategy == "group" && group == scale_block) return Scale::block_1x128;
  const Json& block = operand["block_structure"];
  if (strategy == "block" && (block == Json{scale_block, scale_block} || block == "128x128")) {
    return Scale::block_128x128;
  }
  return std::nullopt;
}

std::string type_of(const Section& operand) { return format("{}{}", operand.text("type"), operand.size("num_bits")); }

// The GEMM that takes both operands as they are quantised.
Scheme both_operands(const Section& weights, const Section& inputs) {
  const std::string type = type_of(weights);
  const std::optional<Scale> scale_a = scale_of(inputs), scale_b = scale_of(weights);
  if (type == type_of(inputs) && scale_a && scale_b && weights.is_on("symmetric") && inputs.is_on("symmetric")) {
    const auto both_are = [&](Scale scale) { return scale_a == scale && scale_b == scale; };
    if (type == "float4" && both_are(Scale::block_1x16)) return named_scheme("nvfp4");
    if (type == "float4" && both_are(Scale::block_1x32)) return named_scheme("mxfp4");
    if (type == "float8" && both_are(Scale::block_1x32)) return named_scheme("mxfp8");
    const bool tiled = is_tiled(*scale_a) || is_tiled(*scale_b);
    if (type == "float8" && !tiled) return {"fp8", Type::e4m3, *scale_a, *scale_b};
    if (type == "int8" && !tiled) return {"int8", Type::i8, *scale_a, *scale_b};
  }
  return {format("{} (by {} inputs, with other scales or zero points than gemmtune's)", type, type_of(inputs))};
}

}  // namespace

Scheme named_scheme(const std::string& name) {
  Scheme scheme{name};
  for (const KnownScheme& known : known_schemes) {
    if (has_word(known.names, name)) scheme = {name, known.type, known.scale_a, known.scale_b};
  }
  if (scheme.type == Type::e4m3) scheme.weights = Storage{Writer::fp8, Type::packed_fp8};
  if (scheme.type == Type::nvfp4) scheme.weights = nvfp4_storage(Writer::modelopt);
  if (scheme.type == Type::mxfp4) scheme.weights = mx_storage(Writer::gpt_oss, Type::packed_fp4);
  if (scheme.type == Type::mxfp8) scheme.weights = mx_storage(Writer::fp8, Type::packed_fp8);
  return scheme;
}

Scheme weight_only_scheme(const std::string& name, const Storage& storage) {
  if (!storage.refusal.empty()) return {format("{} ({})", name, storage.refusal)};
  return {.name = name, .weights = storage, .weight_only = true};
}

Scheme modelopt_scheme(const std::string& algorithm, const Storage& storage) {
  Scheme scheme = named_scheme(algorithm);
  scheme.weights = if_packable(storage);
  scheme.weight_only = has_word("fp8_pb_wo w4a16_nvfp4 w4a16_awq", scheme.name);
  return scheme;
}

Scheme fp8_scheme(const Section& settings) {
  const std::optional<Type> type = settings.has("fmt") ? try_parse<Type>(settings.text("fmt")) : Type::e4m3;
  if (!type || !is_fp8(*type)) return {format("fp8 (as {})", settings.text("fmt"))};
  Scheme scheme{"fp8", type, Scale::tensor, Scale::tensor};
  if (const Json& block = settings["weight_block_size"]; block == Json{scale_block, scale_block}) {
    scheme = {"fp8", type, Scale::block_1x128, Scale::block_128x128};
  } else if (!block.is_null()) {
    scheme = {format("fp8 (in blocks of {:.40})", json_text(block))};
  }
  scheme.weights = if_packable(fp8_storage(settings));
  return scheme;
}

Scheme group_scheme(const Section& group, const Storage& storage) {
  constexpr std::string_view defaults = "type=int num_bits=8 symmetric=true";
  if (!group.has("weights")) return {};
  const Section weights(group["weights"], defaults);
  if (!group.has("input_activations")) return weight_only_scheme(format("weight-only {}", type_of(weights)), storage);
  Scheme scheme = both_operands(weights, Section(group["input_activations"], defaults));
  scheme.weights = if_packable(storage);
  return scheme;
}

bool has_own_order(const Storage& weights, int64_t k) {
  return weights.needs_g_idx && weights.depth != 0 && weights.depth < k;
}

Fields packed_fields(const Storage& weights, int64_t k, std::string_view model_type) {
  Fields fields{{"b", std::string(name(weights.codes))}};
  const int group_size = packed_group_size(weights.depth, weights.asymmetric);
  if (group_size == 0) return fields;
  fields["group_size"] = std::to_string(group_size);
  fields["group_scale_type"] = usual_scale_type(weights, model_type);
  if (weights.asymmetric) fields["zero_points"] = "true";
  // Each of the checkpoint's groups but the last is padded to whole packed groups.
  const int64_t padded_groups = weights.depth != 0 ? ceil_div(k, weights.depth) - 1 : 0;
  const int64_t padding = padded_groups * (round_up(weights.depth, group_size) - weights.depth);
  if (padding != 0) fields["k_padding"] = std::to_string(padding);
  if (padding != 0 || has_own_order(weights, k)) fields["act_order"] = "true";
  return fields;
}

}  // namespace gemmtune::workload
