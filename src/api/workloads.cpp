// Problems by the command line's names, and tuning many of them.
#include "api/workloads.hpp"

#include <nlohmann/json.hpp>

#include "base/log.hpp"
#include "base/numbers.hpp"
#include "jobs/report.hpp"
#include "workload/inputs.hpp"

using namespace gemmtune;
using namespace gemmtune::api;

namespace {

workload::Fields fields_of(const char* const* flags) {
  workload::Fields fields;
  for (const std::string& assignment : texts_of(flags)) workload::assign_flag(fields, assignment);
  return fields;
}

std::optional<int64_t> unless_zero(int64_t value) { return value != 0 ? std::optional(value) : std::nullopt; }

jobs::RunOptions run_options_of(const gemmtune_tune_options* options) {
  if (options == nullptr) return {};
  gemmtune_tune_options spare;
  const gemmtune_tune_options& given = input("options", options, spare);
  return {.force = given.force != 0,
          .one_gpu = given.one_gpu != 0,
          .shard = given.shard != nullptr ? given.shard : "",
          .total_budget_ms = unless_zero(given.total_budget_ms),
          .hang_timeout_s = unless_zero(given.hang_timeout_s)};
}

// Progress goes to the context's callback, and remarks go to the log.
class CallbackProgress : public jobs::Progress {
 public:
  explicit CallbackProgress(runtime::Context& context) : context_(context) {}

  void show(std::string_view stage, double done, int64_t total, std::string_view /*detail*/) override {
    context_.report_progress(stage, static_cast<int64_t>(done), total);
  }
  void note(std::string_view text) override { log::warn("{}", text); }
  void skipping(std::string_view task, const Failure& failure) override {
    log::warn("{}: skipping {}: {}", task, describe(failure.variant), failure.reason);
  }

 private:
  runtime::Context& context_;
};

void throw_first_error(const jobs::TuningRun& run) {
  const auto failed = [](const jobs::Outcome& outcome) { return outcome.error.has_value(); };
  const auto first = std::ranges::find_if(run.outcomes, failed);
  if (first == run.outcomes.end()) return;
  fail(first->error->status(), "{} of {} problems failed, the first being {}: {}",
       std::ranges::count_if(run.outcomes, failed), run.outcomes.size(), describe(first->item.problem),
       first->error->what());
}

}  // namespace

std::vector<std::string> api::texts_of(const char* const* list) {
  std::vector<std::string> texts;
  for (; list != nullptr && *list != nullptr; ++list) texts.emplace_back(*list);
  return texts;
}

workload::Workload api::workload_of(const gemmtune_workload* given) {
  gemmtune_workload spare;
  const gemmtune_workload& stated = input("workload", given, spare);
  workload::Inputs inputs{texts_of(stated.inputs),
                          fields_of(stated.flags),
                          stated.tokens != nullptr ? stated.tokens : "",
                          unless_zero(stated.tensor_parallel),
                          stated.unfused != 0,
                          stated.experts != 0,
                          unless_zero(stated.expert_parallel),
                          stated.weight_only != 0};
  if (inputs.shapes_and_files.empty()) invalid("inputs is empty, but must name a shape or a file");
  return workload::read_inputs(inputs);
}

gemmtune_status gemmtune_problem_parse(const char* shape, const char* const* flags, gemmtune_problem* problem) {
  return guarded([&] {
    const gemmtune_problem stated =
        workload::stated_problem(workload::with_shape(fields_of(flags), &required("shape", shape)));
    make_request(stated);  // throws if its parts do not go together
    output("problem", problem, stated);
  });
}

gemmtune_status gemmtune_bytes_parse(const char* text, int64_t* bytes) {
  return guarded([&] { required("bytes", bytes) = parse_bytes("text", &required("text", text)); });
}

gemmtune_status gemmtune_problem_flags_json(char** json) {
  return guarded([&] {
    char*& text = cleared("json", json);
    Json listed;
    for (const workload::ProblemFlag& flag : workload::problem_flags()) listed["flags"][flag.keyword] = flag.help;
    text = owned_text(json_text(listed));
  });
}

gemmtune_status gemmtune_workload_json(const gemmtune_workload* workload, char** json) {
  return guarded([&] {
    char*& text = cleared("json", json);
    text = owned_text(json_text(workload::workload_json(workload_of(workload))));
  });
}

gemmtune_status gemmtune_tune_workload(gemmtune_context* context, const gemmtune_workload* workload,
                                       const gemmtune_tune_options* options, char** json) {
  return guarded([&] {
    if (json != nullptr) *json = nullptr;
    required("context", context).forbid_reentry();
    const jobs::RunOptions run_options = run_options_of(options);
    const workload::Workload read = workload_of(workload);
    if (read.unsupported + read.unreadable > 0 || !read.notes.empty()) log::warn("{}", trim(summary(read)));
    CallbackProgress progress(*context);
    const jobs::TuningRun run = jobs::tune_all(*context, read.items, run_options, progress);
    if (json != nullptr) *json = owned_text(json_text(jobs::workload_run_json(context->device(), run, read)));
    throw_first_error(run);
  });
}
