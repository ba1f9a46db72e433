#include "gpu/cublaslt.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/libraries.hpp"
#include "base/log.hpp"
#include "gpu/cublaslt_descriptors.hpp"
#include "gpu/driver.hpp"

namespace gemmtune::gpu {
namespace {

constexpr int heuristic_alignment = 256;  // what the heuristic assumes unless it is told less

// Halves of its words, since many JSON readers round integers past 2^53.
using AlgorithmWords = std::array<uint32_t, sizeof(lt::Algorithm) / sizeof(uint32_t)>;

std::string word_name(size_t index) { return format("word_{:02}", index); }

Variant as_variant(const lt::Result& result, int64_t version) {
  Variant variant{std::string(cublaslt_kernel), {{"version", version}}};
  if (result.workspace_bytes != 0) variant.parameters["workspace_bytes"] = static_cast<int64_t>(result.workspace_bytes);
  const auto words = std::bit_cast<AlgorithmWords>(result.algorithm);
  for (size_t index = 0; index < words.size(); ++index) {
    if (words[index] != 0) variant.parameters[word_name(index)] = words[index];
  }
  return variant;
}

lt::Algorithm algorithm_of(const Variant& variant) {
  AlgorithmWords words{};
  for (size_t index = 0; index < words.size(); ++index) {
    words[index] = static_cast<uint32_t>(parameter(variant, word_name(index)));
  }
  return std::bit_cast<lt::Algorithm>(words);
}

// cuBLASLt takes these addresses, which it does not read here, as a promise of alignment. Later calls keep only to 16.
Call least_aligned(Call call) {
  call.bias.address = call.a.scales.address = call.b.scales.address = call.scale_d.address = max_alignment;
  return call;
}

Call typical_call(const Problem& problem) {
  return least_aligned(lt::with_own_scale_strides(problem, make_call(problem)));
}

uint32_t alignment_of(const Matrix& matrix, Type type) {
  return 1U << std::countr_zero(matrix.address | (matrix.ld | matrix.batch_stride) * bytes(type) | heuristic_alignment);
}

std::vector<std::string> library_paths(const Device& device) {
  const char* named = std::getenv("GEMMTUNE_CUBLASLT_LIBRARY");
  if (named != nullptr && *named != '\0') return {named};
  if (device.emulated) return {};
  std::vector<std::string> paths;
  for (int major = std::min(driver().cuda_version / 1000, 13); major >= 12; --major) {
    const std::string name = format("libcublasLt.so.{}", major);
    // A second copy beside the program's own would cost hundreds of megabytes.
    const bool loaded = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
    const std::vector<std::string> found = cuda_library_paths(name);
    paths.insert(loaded ? paths.begin() : paths.end(), found.begin(), found.end());
  }
  return paths;
}

// A plan's descriptors, which its calls take in turn so that they allocate nothing.
struct SharedDescriptors {
  std::mutex mutex;
  std::optional<lt::Descriptors> descriptors;
};

}  // namespace

// One library's handle in one CUDA context. It is never destroyed: cublasLtDestroy waits for the whole GPU, which would
// invalidate any graph that another thread is capturing.
struct CublasLt::State {
  lt::Functions functions;
  lt::Context* context = nullptr;
  int64_t version = 0;
  bool loaded = false;

  // The library is never closed: it registers kernels and exit handlers.
  std::optional<std::string> load(const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return dlerror();
    if (const char* missing = lt::resolve(library, functions)) return format("{} lacks {}", path, missing);
    if (const lt::Status status = functions.cublasLtCreate(&context); status != lt::Status::success) {
      return format("cublasLtCreate in {} gave {}", path, functions.cublasLtGetStatusName(status));
    }
    version = static_cast<int64_t>(functions.cublasLtGetVersion());
    loaded = true;
    return std::nullopt;
  }

  // False for a refusal. Throws for a failure.
  bool accepted(const char* call, lt::Status status) const {
    using enum lt::Status;
    if (status == success) return true;
    if (status != not_supported && status != invalid_value && status != arch_mismatch) {
      fail(GEMMTUNE_ERROR_DEVICE, "{} gave {}", call, functions.cublasLtGetStatusName(status));
    }
    log::debug("{} declined with {}", call, functions.cublasLtGetStatusName(status));
    return false;
  }

  lt::Allocated<lt::Preference> preference(const Problem& problem, const Call& call,
                                           const CublasLtSearch& search) const {
    using enum lt::PreferenceAttribute;
    lt::Preference* made = nullptr;
    const auto require = [this](lt::Status status) {
      if (status != lt::Status::success) {
        fail(GEMMTUNE_ERROR_DEVICE, "a cuBLASLt preference gave {}", functions.cublasLtGetStatusName(status));
      }
    };
    const auto set = [&](lt::PreferenceAttribute attribute, auto value) {
      require(functions.cublasLtMatmulPreferenceSetAttribute(made, attribute, &value, sizeof value));
    };
    const auto alignment = [&](const Matrix& matrix, Type type, int promised) {
      return search.unrestricted ? alignment_of(matrix, type) : static_cast<uint32_t>(promised);
    };
    require(functions.cublasLtMatmulPreferenceCreate(&made));
    lt::Allocated<lt::Preference> owner(made, functions.cublasLtMatmulPreferenceDestroy);
    set(workspace_bytes, static_cast<uint64_t>(std::min(search.workspace_bytes, problem.workspace_bytes)));
    if (!search.unrestricted) set(reduction_mask, lt::reduction_in_compute_type);
    const uint32_t output = alignment(call.d, problem.d.type, problem.d.alignment);
    set(alignment_a, alignment(call.b, problem.b.type, problem.b.alignment));
    set(alignment_b, alignment(call.a, problem.a.type, problem.a.alignment));
    set(alignment_c, problem.reads_c ? alignment(call.c, problem.c.type, problem.c.alignment) : output);
    set(alignment_d, output);
    return owner;
  }

  int rounded_partial_sums(const lt::Algorithm& algorithm) const {
    const auto read = [&](lt::AlgorithmAttribute attribute) {
      uint32_t value = 0;
      size_t written = 0;
      const lt::Status status =
          functions.cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof value, &written);
      return accepted("cublasLtMatmulAlgoConfigGetAttribute", status) ? static_cast<int>(value) : 0;
    };
    const bool rounds =
        (read(lt::AlgorithmAttribute::reduction) & (lt::reduction_in_place | lt::reduction_in_output_type)) != 0;
    return rounds ? std::max(read(lt::AlgorithmAttribute::splits), 2) : 0;
  }

  // What the algorithm needs for this problem, unless cuBLASLt refuses the pair.
  std::optional<int64_t> needed_workspace(const Problem& problem, const Variant& variant) const {
    lt::Result result{};
    lt::Descriptors descriptors(functions, problem, typical_call(problem));
    if (descriptors.check(context, algorithm_of(variant), result) != lt::Status::success) return std::nullopt;
    return std::max(static_cast<int64_t>(result.workspace_bytes), parameter(variant, "workspace_bytes"));
  }
};

std::unique_ptr<CublasLt> CublasLt::open(const Device& device, std::string& why_not) {
  static std::mutex mutex;
  static auto* const states = new std::map<std::pair<unsigned long long, std::string>, State>;
  std::vector<std::string> reasons;
  for (const std::string& path : library_paths(device)) {
    unsigned long long context_id = 0;
    driver().ctx_get_id(nullptr, &context_id);
    const std::lock_guard lock(mutex);
    State& state = (*states)[{context_id, path}];
    const std::optional<std::string> reason = state.loaded ? std::nullopt : state.load(path);
    if (!reason) return std::unique_ptr<CublasLt>(new CublasLt(&state));
    reasons.push_back(*reason);
  }
  why_not = reasons.empty() ? "NVIDIA's cuBLASLt cannot run on an emulated card" : join(reasons, "; ");
  return nullptr;
}

int64_t CublasLt::version() const { return state_->version; }

std::vector<CublasLtOffer> CublasLt::offers(const Problem& problem, const Call& call,
                                            const CublasLtSearch& search) const {
  if (!lt::expressible(problem) || !lt::expressible(problem, call)) return {};
  const lt::Allocated<lt::Preference> preference = state_->preference(problem, call, search);
  lt::Descriptors descriptors(state_->functions, problem, search.unrestricted ? call : least_aligned(call));
  std::vector<lt::Result> results(search.limit);
  int count = 0;
  const lt::Status status = descriptors.heuristic(state_->context, *preference, search.limit, results.data(), count);
  if (!state_->accepted("cublasLtMatmulAlgoGetHeuristic", status)) return {};

  std::vector<CublasLtOffer> offers;
  for (int index = 0; index < count; ++index) {
    const lt::Result& result = results[index];
    if (result.state != lt::Status::success) continue;
    CublasLtOffer offer{as_variant(result, version()), state_->rounded_partial_sums(result.algorithm)};
    const bool repeated = std::ranges::find(offers, offer.variant, &CublasLtOffer::variant) != offers.end();
    if (!repeated && (search.unrestricted || offer.rounded_partial_sums == 0)) offers.push_back(std::move(offer));
  }
  return offers;
}

std::optional<Variant> CublasLt::default_pick(const Problem& problem) const {
  for (CublasLtOffer& offer : offers(problem, typical_call(problem), {.limit = 1})) {
    if (!check(problem, offer.variant)) return std::move(offer.variant);
  }
  return std::nullopt;
}

std::optional<std::string> CublasLt::check(const Problem& problem, const Variant& variant) const {
  if (variant.kernel != cublaslt_kernel) return format("the kernel is {}, not {}", variant.kernel, cublaslt_kernel);
  if (!problem.cublaslt) return "cuBLASLt is switched off";
  if (parameter(variant, "version") != version()) {
    return format("the algorithm is from cuBLASLt {}, but {} is loaded", parameter(variant, "version"), version());
  }
  if (!lt::expressible(problem)) return "cuBLASLt cannot state this problem";
  const std::optional<int64_t> workspace_bytes = state_->needed_workspace(problem, variant);
  if (!workspace_bytes) return "cuBLASLt refuses the algorithm for this problem";
  if (*workspace_bytes > problem.workspace_bytes) {
    return format("it needs {} bytes of workspace, but the limit is {}", *workspace_bytes, problem.workspace_bytes);
  }
  return std::nullopt;
}

CublasLtPlan CublasLt::plan(const Problem& problem, const Variant& variant) const {
  const int64_t workspace_bytes =
      state_->needed_workspace(problem, variant).value_or(parameter(variant, "workspace_bytes"));
  const auto shared = std::make_shared<SharedDescriptors>();
  shared->descriptors.emplace(state_->functions, problem, typical_call(problem));
  const auto try_run = [state = state_, problem, shared, algorithm = algorithm_of(variant), workspace_bytes](
                           const Call& call, void* stream) {
    // Another thread's launch may block for as long as its stream is full, so this one makes its own and never waits.
    const std::unique_lock turn(shared->mutex, std::try_to_lock);
    std::optional<lt::Descriptors> own;
    std::optional<lt::Descriptors>& descriptors = turn ? shared->descriptors : own;
    if (descriptors && descriptors->status() == lt::Status::success) {
      descriptors->rebind(call);
    } else {
      descriptors.emplace(state->functions, problem, call);
    }
    return state->accepted("cublasLtMatmul",
                           descriptors->launch(state->context, algorithm, call, workspace_bytes, stream));
  };
  return {workspace_bytes, try_run};
}

CublasLtPlan CublasLt::prebuilt_plan(const Problem& problem, const Call& call, const Variant& variant) const {
  const int64_t workspace_bytes = plan(problem, variant).workspace_bytes;
  const auto try_run = [state = state_,
                        descriptors = std::make_shared<lt::Descriptors>(state_->functions, problem, call),
                        algorithm = algorithm_of(variant), workspace_bytes](const Call& next, void* stream) {
    descriptors->rebind(next);
    return state->accepted("cublasLtMatmul",
                           descriptors->launch(state->context, algorithm, next, workspace_bytes, stream));
  };
  return {workspace_bytes, try_run};
}

}  // namespace gemmtune::gpu
