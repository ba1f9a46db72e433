// What the C entry points check before they need a GPU. The context names a card, so no device pointer is followed.
#include <cmath>
#include <memory>

#include "base/error.hpp"
#include "catalog/catalog.hpp"
#include "fuzz/target.hpp"
#include "gemmtune/gemmtune.h"
#include "model/call.hpp"
#include "workload/lines.hpp"

namespace gemmtune::fuzz {
namespace {

gemmtune_options predicting_options() {
  gemmtune_options chosen = GEMMTUNE_OPTIONS_INIT;
  chosen.db = "/nonexistent";
  chosen.device = "h100-sxm";
  return chosen;
}

gemmtune_context* context_for(uint8_t card) {
  static auto& contexts = *new std::vector<gemmtune_context*>(registry().size());
  const size_t index = card % registry().size();
  if (contexts[index] == nullptr) {
    gemmtune_options chosen = predicting_options();
    chosen.device = registry()[index].id.c_str();
    require(gemmtune_context_create(&chosen, &contexts[index]) == GEMMTUNE_OK, "a card of the registry has a context");
  }
  return contexts[index];
}

// A caller's struct, in memory that ends where its size says, so that a sanitizer sees any access beyond.
template <class Struct>
class Sized {
 public:
  explicit Sized(const Struct& value, std::string_view tail = {}) : bytes_(std::clamp<uint64_t>(value.size, 8, 4096)) {
    const std::string all = bytes_from(value).append(tail);
    std::copy_n(all.begin(), std::min(all.size(), bytes_.size()), bytes_.begin());
  }

  Struct* get() { return reinterpret_cast<Struct*>(bytes_.data()); }

 private:
  std::vector<char> bytes_;
};

bool run_problem(std::string_view input) {
  const auto card = take<uint8_t>(input), ranks = take<uint8_t>(input);
  const auto given = take<gemmtune_problem>(input);
  const auto pointers = take<gemmtune_operands>(input);
  Sized sized(given, input);
  gemmtune_context* context = context_for(card);
  const bool sound = accepted(gemmtune_gemm(context, sized.get(), Sized(pointers, input).get(), nullptr)) ||
                     std::string_view(gemmtune_last_error()).find("only predicts") != std::string_view::npos;

  gemmtune_plan* plan = nullptr;
  const bool planned = accepted(gemmtune_plan_create_variant(context, sized.get(), std::string(input).c_str(), &plan));
  require(planned == (plan != nullptr), "a plan comes only with success");
  if (planned) accepted(gemmtune_plan_run(plan, Sized(pointers).get(), nullptr));
  gemmtune_plan_destroy(plan);

  accepted(gemmtune_dgemm(context, given.order, given.scale_a + 111U, given.scale_b + 111U, given.m, given.n, given.k,
                          given.alpha, static_cast<const double*>(pointers.a), given.lda,
                          static_cast<const double*>(pointers.b), given.ldb, given.beta,
                          static_cast<double*>(pointers.d), given.ldd, nullptr));
  // Ranking takes a thousand times as long as the rest.
  if (char* json = nullptr; ranks == 'R' && accepted(gemmtune_candidates(context, sized.get(), 1, &json))) {
    const std::unique_ptr<char, decltype(&gemmtune_string_free)> owner(json, gemmtune_string_free);
    require(std::string_view(json).find("null") == std::string_view::npos, "every estimate is finite");
  }
  return sound;
}

std::vector<gemmtune_problem> sample_problems() {
  std::vector<gemmtune_problem> samples;
  for (const int type :
       {GEMMTUNE_TYPE_F64, GEMMTUNE_TYPE_F32, GEMMTUNE_TYPE_BF16, GEMMTUNE_TYPE_E4M3, GEMMTUNE_TYPE_NVFP4,
        GEMMTUNE_TYPE_I8, GEMMTUNE_TYPE_MXFP8, GEMMTUNE_TYPE_C64, GEMMTUNE_TYPE_F16}) {
    gemmtune_problem& sample = samples.emplace_back(GEMMTUNE_PROBLEM_INIT);
    sample.order = GEMMTUNE_ORDER_ROW_MAJOR;
    sample.layout = GEMMTUNE_LAYOUT_NT;
    sample.m = type == GEMMTUNE_TYPE_F32 ? 1 : 200, sample.n = 136, sample.k = 256;
    sample.type_a = type;
    if (type == GEMMTUNE_TYPE_E4M3) sample.scale_a = sample.scale_b = GEMMTUNE_SCALE_BLOCK_1X128;
    if (type != GEMMTUNE_TYPE_BF16) continue;
    sample.order = GEMMTUNE_ORDER_COL_MAJOR;
    sample.beta = 1, sample.batch = 2, sample.ldd = 208, sample.stride_d = 1 << 16;
    sample.bias = GEMMTUNE_BIAS_PER_ROW;
  }
  gemmtune_problem packed = samples.back(), grouped = samples.back();
  packed.type_b = GEMMTUNE_TYPE_PACKED_INT4, packed.group_size = 32, packed.zero_points = 1;
  grouped.grouping = GEMMTUNE_GROUPING_M, grouped.groups = 4, grouped.stride_b = grouped.n * grouped.k;
  grouped.gate = GEMMTUNE_GATE_SWIGLU;
  samples.insert(samples.end(), {packed, grouped});
  return samples;
}

std::vector<std::string> problem_seeds() {
  const auto address = [](uintptr_t number) { return reinterpret_cast<void*>(number << 24); };
  gemmtune_operands pointers = GEMMTUNE_OPERANDS_INIT;
  pointers.a = address(1), pointers.b = address(2), pointers.c = address(3), pointers.d = address(4);
  pointers.bias = address(5), pointers.scale_a = address(6), pointers.scale_b = address(7);
  pointers.offsets = static_cast<int32_t*>(address(8));
  std::vector<std::string> seeds;
  for (const gemmtune_problem& sample : sample_problems()) {
    for (const char* flags : {"\1-", "\2-", "\3-", "\4R"}) {
      seeds.push_back(flags + bytes_from(sample) + bytes_from(pointers) + "generic");
    }
  }
  return seeds;
}

bool run_options(std::string_view input) {
  const auto output_size = take<uint64_t>(input);
  auto given = take<gemmtune_options>(input);
  const std::string text(input);
  // Whatever the bytes said, a pointer is null or valid.
  given.db = predicting_options().db;
  given.device = given.device == nullptr ? nullptr : text.c_str();
  given.nvrtc = given.record = given.log = given.base_db = nullptr;
  gemmtune_context* context = nullptr;
  const bool created = accepted(gemmtune_context_create(Sized(given, input).get(), &context));
  require(created == (context != nullptr), "a context comes only with success");

  Sized stats(gemmtune_stats{.size = output_size});
  accepted(gemmtune_context_stats(context, stats.get()));
  gemmtune_context_destroy(context);
  Sized device(gemmtune_device{.size = output_size});
  accepted(gemmtune_device_lookup(text.c_str(), device.get()));
  gemmtune_device_is_native(device.get(), given.on_miss, given.effort);
  return created;
}

std::vector<std::string> options_seeds() {
  gemmtune_options given = GEMMTUNE_OPTIONS_INIT;
  given.on_miss = given.effort = given.cublaslt = 1;
  return {bytes_from(uint64_t{sizeof(gemmtune_device)}) + bytes_from(given) + "h100-sxm"};
}

// What gemmtune_plan_create_variant does up to the compiler, which a context with no GPU does not reach.
bool run_variant(std::string_view input) {
  const Device& device = registry()[take<uint8_t>(input) % registry().size()];
  const auto given = take<gemmtune_problem>(input);
  Request request;
  Variant forced;
  try {
    forced = parse_variant(input);
    request = make_request(given);
  } catch (const Error&) {
    return false;
  }
  require(parse_variant(describe(forced)) == forced, "a variant survives being printed");
  const Problem& key = request.problem;
  if (request.empty() || catalog::check(device, key, forced)) return false;
  const Recipe recipe = catalog::recipe(device, key, forced);
  require(recipe.workspace_bytes >= 0 && recipe.workspace_bytes <= key.workspace_bytes, "the workspace limit holds");
  for (const Step& step : recipe.steps) {
    require(step.smem_bytes <= device.smem_per_block_bytes, "a legal variant fits the shared memory");
  }
  const double time_us = catalog::estimate(device, key, forced).time_us;
  require(std::isfinite(time_us) && time_us > 0, "an estimate is a time");
  require(!catalog::check(device, catalog::small_problem(device, key, forced), forced), "it can be verified");
  return true;
}

struct VariantSample {
  const Device* device;
  gemmtune_problem problem;
  Variant variant;
};

std::vector<VariantSample> variant_samples() {
  std::vector<VariantSample> samples;
  for (const char* id : {"a100-sxm-80", "h100-sxm", "b200", "rtx-5090"}) {
    const Device& device = registry_device(id);
    for (const gemmtune_problem& sample : sample_problems()) {
      for (const catalog::Candidate& candidate : catalog::shortlist(device, make_request(sample).problem, 3)) {
        samples.push_back({&device, sample, candidate.variant});
      }
    }
  }
  return samples;
}

std::vector<std::string> variant_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [device, sample, chosen] : variant_samples()) {
    seeds.push_back(char(device - registry().data()) + bytes_from(sample) + describe(chosen));
  }
  return seeds;
}

bool run_experts(std::string_view input) {
  auto layer = take<gemmtune_experts_layer>(input);
  Sized packed_up(take<gemmtune_weights_info>(input)), packed_down(take<gemmtune_weights_info>(input));
  if (layer.packed_up != nullptr) layer.packed_up = packed_up.get();
  if (layer.packed_down != nullptr) layer.packed_down = packed_down.get();
  Sized sized(layer);
  gemmtune_problem up = GEMMTUNE_PROBLEM_INIT, down = GEMMTUNE_PROBLEM_INIT;
  int64_t scratch_bytes = -1;
  const bool has_scratch = accepted(gemmtune_experts_scratch_bytes(sized.get(), &scratch_bytes));
  if (!accepted(gemmtune_experts_problems(sized.get(), &up, &down))) return false;
  require(has_scratch && scratch_bytes >= 0, "a layer that has problems has a size of scratch memory");
  require(up.m == down.m && up.n == 2 * down.k && up.k == down.n, "the two problems fit together");
  return true;
}

std::vector<std::string> experts_seeds() {
  gemmtune_experts_layer layer = GEMMTUNE_EXPERTS_LAYER_INIT;
  layer.tokens = 5, layer.hidden = layer.intermediate = 128, layer.experts = 4, layer.topk = 2;
  layer.type = GEMMTUNE_TYPE_BF16;
  const std::string plain = bytes_from(layer);
  gemmtune_weights_info packed = GEMMTUNE_WEIGHTS_INFO_INIT;
  packed.n = 256, packed.k = 128, packed.experts = 4, packed.version = 1, packed.type = GEMMTUNE_TYPE_PACKED_INT4;
  packed.group_size = 32, packed.type_group_scale = GEMMTUNE_TYPE_BF16;
  layer.packed_up = reinterpret_cast<const gemmtune_weights_info*>(8);
  return {plain, bytes_from(layer) + bytes_from(packed)};
}

// The description of a launch that is stored with a binary, as a call uses it.
bool run_launch(std::string_view input) {
  static const auto& all = *new std::vector(variant_samples());
  const auto& [device, sample, chosen] = all[take<uint8_t>(input) % all.size()];
  const Problem key = make_request(sample).problem;
  std::vector<catalog::StoredStep> steps;
  for (const std::string_view line : workload::split(input, '\n')) steps.push_back({.launch = line});
  const std::optional<Recipe> recipe = catalog::stored_recipe(*device, key, chosen, steps);
  if (!recipe) return false;
  require(recipe->workspace_bytes >= 0 && recipe->steps.back().blocks > 0, "a stored launch has a grid");
  return true;
}

std::vector<std::string> launch_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [device, sample, chosen] : variant_samples()) {
    std::string seed(1, static_cast<char>(seeds.size()));
    for (const Step& step : catalog::recipe(*device, make_request(sample).problem, chosen).steps) {
      seed += step.source.launch + '\n';
    }
    seeds.push_back(seed.substr(0, seed.size() - 1));
  }
  return seeds;
}

}  // namespace

const Target problem{"problem", run_problem, problem_seeds};
const Target options{"options", run_options, options_seeds};
const Target variant{"variant", run_variant, variant_seeds};
const Target experts{"experts", run_experts, experts_seeds};
const Target launch{"launch", run_launch, launch_seeds};

}  // namespace gemmtune::fuzz
