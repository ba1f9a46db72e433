#include "cli/variant_text.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace gemmtune::cli {

std::string variant_text(const Variant& variant) {
  if (!is_cublaslt(variant)) return describe(variant);
  return format("{} algorithm {:.6}", variant.kernel, content_hash(describe(variant)));
}

std::string variant_summary(const Variant& variant) {
  if (is_cublaslt(variant)) return variant_text(variant);
  const auto value = [&variant](const char* name) { return parameter(variant, name); };
  std::vector<std::string> words{variant.kernel}, tile;
  for (const char* side : {"tile_m", "tile_n", "tile_k"}) {
    if (value(side) > 0) tile.push_back(std::to_string(value(side)));
  }
  if (!tile.empty()) words.push_back(join(tile, "x"));
  for (const char* count : {"stages", "cluster_m", "cluster_n", "cluster_k", "split_k"}) {
    if (value(count) > 1) words.push_back(format("{}={}", count, value(count)));
  }
  for (const char* mode : {"swap", "ping_pong", "stream_k", "repack_a", "repack_b"}) {
    if (value(mode) != 0) words.emplace_back(mode);
  }
  return join(words, " ");
}

std::string variant_difference(const Variant& variant, const Variant& other) {
  if (variant == other) return "this one";
  if (variant.kernel != other.kernel || is_cublaslt(variant)) return variant_text(variant);
  Variant changed{"with", variant.parameters};
  std::erase_if(changed.parameters, [&other](const auto& parameter) {
    const auto found = other.parameters.find(parameter.first);
    return found != other.parameters.end() && *found == parameter;
  });
  return changed.parameters.empty() ? "this one" : describe(changed);
}

std::string problem_summary(const Problem& problem) {
  std::string text = describe(problem);
  const std::string layout = format(" {}", name(problem.layout()));
  return text.erase(text.find(layout), layout.size());
}

std::string origin_caveat(Origin origin) {
  if (origin == Origin::predicted) return "Predicted times are the cost model's estimates: nothing was run.";
  return origin == Origin::emulated ? "Emulated times are the emulator's counts, not speeds." : "";
}

}  // namespace gemmtune::cli
