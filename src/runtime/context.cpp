#include "runtime/context.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/process.hpp"
#include "gpu/probe.hpp"
#include "runtime/context_state.hpp"
#include "runtime/prediction.hpp"

namespace gemmtune::runtime {
namespace {

void require_elements(const Problem& problem) {
  if (problem.m == 0 || problem.n == 0 || problem.batch == 0) {
    invalid("m, n and batch are {}, {} and {}, but each must be at least 1 for there to be a kernel", problem.m,
            problem.n, problem.batch);
  }
}

void release(std::unique_ptr<Engine>& engine) noexcept {
  try {
    if (!gpu::resources_abandoned() && engine->is_alive()) {
      const gpu::ContextScope scope(engine->loader().context());
      const gpu::RelaxedCapture relaxed;
      engine.reset();
    }
  } catch (const std::exception& error) {
    if (log::enabled(log::Level::warn)) log::write(log::Level::warn, error.what());
  }
  const gpu::Abandoning abandoning;
  engine.reset();
}

}  // namespace

Context::State::State(Settings settings)
    : services(std::move(settings)),
      recorder(services.settings.record),
      named_device(services.settings.device.empty() ? nullptr : &registry_device(services.settings.device)) {}

Records& Context::State::records(const Device& device) {
  const std::lock_guard lock(mutex);
  return records_by_device.try_emplace({device.id, device.sms}, services.settings, device).first->second;
}

Records& Context::State::records_of_gpu(int ordinal) {
  const std::lock_guard lock(mutex);
  Records*& found = records_by_ordinal[ordinal];
  if (found == nullptr) found = &records(gpu::probe(ordinal));
  return *found;
}

Engine& Context::State::engine(CUcontext context) {
  unsigned long long id = 0;
  gpu::driver().ctx_get_id(context, &id);
  const Busy busy;
  const std::lock_guard lock(mutex);
  if (const auto found = engines.find(id); found != engines.end()) return *found->second;
  const gpu::ContextScope scope(context);
  auto made = std::make_unique<Engine>(services, records_of_gpu(gpu::current_ordinal()), context, id);
  return *(engines[id] = std::move(made));
}

Context::Context(Settings settings) {
  const Busy busy;
  state_ = std::make_unique<State>(std::move(settings));
}

Context::~Context() {
  // In a forked child, the counts are the parent's to write, and its threads may have left locks held.
  if (getpid() != state_->creator) {
    static_cast<void>(state_.release());
    return;
  }
  try {
    flush();
  } catch (const std::exception& error) {
    if (log::enabled(log::Level::error)) log::write(log::Level::error, error.what());
  }
  for (auto& [id, engine] : state_->engines) release(engine);
}

const Settings& Context::settings() const { return state_->services.settings; }
jit::Compiler& Context::compiler() { return state_->services.compiler; }
const Device& Context::device() { return records().device(); }
plan::Loader& Context::loader() { return engine().loader(); }

void Context::require_gpu() const {
  if (state_->named_device == nullptr) return;
  invalid("device is \"{}\", so this context only predicts: leave it unset to use a GPU", settings().device);
}

Engine& Context::engine() { return state_->engine(cuda_context(nullptr, 0)); }

Records& Context::records() {
  const Busy busy;
  if (state_->named_device != nullptr) return state_->records(*state_->named_device);
  CUcontext current = nullptr;
  gpu::driver().ctx_get_current(&current);
  return state_->records_of_gpu(current != nullptr ? gpu::current_ordinal() : settings().ordinal);
}

CUcontext Context::cuda_context(CUstream stream, Address pointer) {
  require_gpu();
  const gpu::Driver& driver = gpu::driver();
  CUcontext context = nullptr;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    driver.stream_get_ctx(stream, &context);
    return context;
  }
  driver.ctx_get_current(&context);
  if (context != nullptr) return context;
  if (pointer == 0) return gpu::primary_context(settings().ordinal);
  // Memory from a pool belongs to a GPU, but to no context.
  driver.pointer_get_attribute.attempt(&context, CU_POINTER_ATTRIBUTE_CONTEXT, pointer);
  if (context != nullptr) return context;
  return gpu::primary_context(gpu::ordinal_of(pointer).value_or(settings().ordinal));
}

Problem Context::keyed(Problem problem) const {
  // The default is no limit of the problem's own, so the setting may raise it.
  const bool own_limit = problem.workspace_bytes != default_workspace_bytes;
  problem.workspace_bytes =
      own_limit ? std::min(problem.workspace_bytes, settings().workspace_bytes) : settings().workspace_bytes;
  problem.cublaslt = problem.cublaslt && settings().cublaslt;
  return normalised(problem);
}

Record Context::tune(const Problem& given, const TuneOptions& options) {
  const Busy busy;
  state_->services.forbid_reentry();
  const Problem problem = keyed(given);
  require_elements(problem);
  if (state_->named_device == nullptr) return engine().tune(problem, options);

  Services& services = state_->services;
  const std::optional<Record> earlier = records().find(problem);
  if (!options.force && earlier && is_prepared(services, device(), *earlier)) {
    ++services.hits;
    return *earlier;
  }
  ++services.misses;
  tune::Search search = services.search(options.observer);
  search.skip = options.skip;
  Record record = prepare_record(services, device(), problem, earlier, search);
  services.unsaved += !records().save(record);
  return record;
}

bool Context::is_tuned(const Problem& problem) {
  const Busy busy;
  const std::optional<Record> record = records().find(keyed(problem));
  if (!record) return false;
  return state_->named_device != nullptr ? is_prepared(state_->services, device(), *record)
                                         : engine().is_tuned(*record);
}

std::vector<Record> Context::frontier(const Problem& problem, const TuneOptions& options) {
  if (problem.a == Type::nvfp4) invalid("A is nvfp4, which has one layout and so no frontier; tune it instead");
  std::vector<Record> results;
  for (const Named<Layout>& layout : all<Layout>()) {
    Problem laid_out = problem;
    laid_out.layout = layout.value;
    results.push_back(tune(unpadded(laid_out), options));
  }
  return results;
}

std::optional<Match> Context::look_up(const Problem& problem) {
  const Busy busy;
  require_elements(problem);
  return records().match(keyed(problem), {});
}

plan::Plan Context::load(const Problem& problem, const Entry& entry) { return engine().load(problem, entry); }

const Prepared& Context::prepare(const Problem& problem) {
  require_elements(problem);
  return engine().prepare(keyed(problem), false, std::nullopt);
}

const Prepared& Context::prepare(const Problem& problem, const Variant& variant) {
  require_elements(problem);
  return engine().prepare(keyed(problem), variant);
}

gemmtune_stats Context::stats() const {
  const Services& services = state_->services;
  return {.size = sizeof(gemmtune_stats),
          .compiled = services.compiler.compiled(),
          .timed = services.counts.timed,
          .verified = services.counts.verified,
          .rejected = services.counts.rejected,
          .hits = services.hits + state_->warm_calls,
          .near_hits = services.near_hits,
          .misses = services.misses,
          .unverified = services.unverified,
          .launches = state_->warm_calls + state_->other_launches,
          .unsaved = services.unsaved};
}

void Context::flush() {
  const Busy busy;
  std::vector<Records*> opened;
  {
    const std::lock_guard lock(state_->mutex);
    for (auto& [device, records] : state_->records_by_device) opened.push_back(&records);
  }
  // The counts first: unlike the journal's records, they are not yet on disk.
  if (getpid() == state_->creator) state_->recorder.flush();
  for (Records* records : opened) records->flush();
}

}  // namespace gemmtune::runtime
