#include "bench/run.hpp"

#include <algorithm>
#include <span>

#include "bench/measure.hpp"
#include "jobs/budget.hpp"
#include "jobs/compile_ahead.hpp"
#include "jobs/pool.hpp"
#include "tune/sustained.hpp"

namespace gemmtune::bench {
namespace {

// A shape is also timed against cuBLASLt after its search.
constexpr jobs::TotalBudget::Terms budget_terms{.compile_share = 0.4, .search_share = 0.6, .least_search_ms = 300};
// Kernels are timed alone only while that leaves the later shapes their time. These are estimates, in seconds.
constexpr double shape_seconds = 1.5, final_alone_seconds = 2.2, search_alone_seconds = 5.5;

struct Task {
  Subject subject;
  Case entry;
  bool compute_bound = false;
  std::optional<Result> result;
  std::optional<std::string> error;
};

std::string label_of(const Task& task) {
  if (task.subject == Subject::shape) return describe(task.entry.problem);
  return task.subject == Subject::copy_bandwidth ? "copy bandwidth" : "host time";
}

// What the floors need comes first, so that a run cut short still has them.
std::vector<Task> tasks_for(runtime::Context& context, std::vector<Case> cases, const RunOptions& options) {
  const bool full_size = !options.shrink && !context.device().emulated;
  if (!options.profile) {
    for (size_t index = 0, given = cases.size(); full_size && index < given; ++index) {
      const Problem ceiling = context.keyed(ceiling_problem(cases[index].problem));
      if (std::ranges::count(cases, ceiling, &Case::problem) == 0)
        cases.push_back({"ceiling", ceiling, false, cases.size()});
    }
    std::ranges::sort(cases, {}, [&](const Case& entry) {
      return std::pair(entry.problem != context.keyed(ceiling_problem(entry.problem)), entry.position);
    });
  }
  std::vector<Task> tasks;
  for (const Case& entry : cases)
    tasks.push_back({Subject::shape, entry, tune::is_compute_bound(context.device(), entry.problem)});
  if (options.profile) return tasks;

  // These two follow the first shape, which warms the card up.
  Problem decode = make_problem(32, 4096, 4096, Type::bf16);
  if (!full_size) decode = shrunk(decode, options.shrink.value_or(emulated_shrink));
  if (options.host_time) tasks.insert(tasks.begin() + 1, {Subject::host_time, {"", context.keyed(decode)}});
  tasks.insert(tasks.begin() + 1, {Subject::copy_bandwidth, cases.front()});
  return tasks;
}

// Makes no CUDA context, which would keep the worker off an exclusive GPU.
bool has_own_record(runtime::Context& context, const Problem& problem) {
  const std::optional<runtime::Match> match = context.resolve({problem}, runtime::OnMiss::require).match;
  return match && match->exact;
}

class Run : public jobs::Queue {
 public:
  Run(runtime::Context& context, const std::vector<Case>& cases, const RunOptions& options,
      const std::function<void(const Report&)>& publish)
      : context_(context),
        options_(options),
        publish_(publish),
        budget_(options.total_budget_ms, context.settings().budget_ms, budget_terms),
        tasks_(tasks_for(context, sized(context, cases, options.shrink), options)) {}

  Report to_end(jobs::Progress& progress) {
    jobs::PoolOptions pool{.role = measuring_role, .stage = "timing", .gpus = {context_.settings().ordinal}};
    pool.silence_seconds = jobs::allowed_silence(options_.hang_timeout_s, context_.device().emulated);
    // A file that cannot be written should cost no time on the card.
    publish_(report());
    std::vector<Problem> problems;
    for (const Task& task : tasks_) {
      if (!options_.reuse || !has_own_record(context_, task.entry.problem)) problems.push_back(task.entry.problem);
    }
    pool.nvrtc = jobs::compile_ahead(context_, problems, budget_.compile_seconds(), false, progress);
    pool.deadline_seconds = budget_.seconds_left();
    const jobs::WorkCounts counts = jobs::run_jobs(context_, *this, pool, progress);

    Report whole = report();
    whole.counts = {counts.compiled + context_.stats().compiled, counts.timed + context_.stats().timed};
    publish_(whole);
    return whole;
  }

 private:
  size_t size() const override { return tasks_.size(); }
  std::string label(size_t index) const override { return label_of(tasks_[index]); }

  // If a worker crashed with no candidate to blame, cuBLASLt is the suspect, so the job goes on without it.
  std::optional<jobs::Job> job(size_t index, int crashes) override {
    const Task& task = tasks_[index];
    Problem problem = task.entry.problem;
    if (crashes > 0) problem.cublaslt = false;
    const Details details{
        .subject = task.subject,
        .baseline = !options_.no_baseline && crashes == 0,
        .sustained = task.compute_bound && !options_.profile && spare_seconds(index) >= final_alone_seconds,
        .profile = options_.profile};
    return jobs::Job{problem, task.subject == Subject::shape && !options_.reuse, search_ms(index), faults_.caution(),
                     pack_details(details)};
  }

  void finished(size_t index, const Packed& message) override {
    const Result& result = tasks_[index].result.emplace(unpack_result(message));
    if (const auto* shape = std::get_if<ShapeResult>(&result)) {
      for (const Timed& candidate : shape->candidates) faults_.add_sound(candidate.variant);
    }
    publish_(report());
  }

  void failed(size_t index, const Error& error) override {
    tasks_[index].error = error.what();
    publish_(report());
  }

  void lost(size_t index, const Failure& culprit, bool hung) override {
    faults_.add(label(index), culprit, hung);
    publish_(report());
  }

  double spare_seconds(size_t index) const {
    return budget_.seconds_left() - shape_seconds * static_cast<double>(tasks_.size() - index);
  }

  // Every task has the same weight.
  int64_t search_ms(size_t index) const {
    const auto finals = std::ranges::count(std::span(tasks_).subspan(index), true, &Task::compute_bound);
    const bool alone = tasks_[index].compute_bound &&
                       spare_seconds(index) >= final_alone_seconds * static_cast<double>(finals) + search_alone_seconds;
    return budget_.search_ms(1, static_cast<double>(tasks_.size() - index), 1, alone ? search_alone_seconds : 0);
  }

  Report report() const {
    Report report{.device = context_.device(), .shrink = options_.shrink, .faults = faults_};
    std::vector<const Task*> tasks;
    for (const Task& task : tasks_) tasks.push_back(&task);
    std::ranges::sort(tasks, {}, [](const Task* task) { return std::pair(task->entry.position, task); });
    for (const Task* task : tasks) {
      report.shapes_wanted += task->subject == Subject::shape;
      if (task->error) {
        report.errors.push_back({label_of(*task), *task->error});
      } else if (!task->result) {
        report.remaining.push_back(label_of(*task));
      } else if (const auto* shape = std::get_if<ShapeResult>(&*task->result)) {
        report.shapes.push_back({task->entry.regime, *shape});
      } else if (const auto* host = std::get_if<HostResult>(&*task->result)) {
        report.host = *host;
      } else {
        report.copy_gbps = std::get<CopyResult>(*task->result).gbps;
      }
    }
    report.seconds = budget_.seconds_spent();
    return report;
  }

  runtime::Context& context_;
  const RunOptions& options_;
  const std::function<void(const Report&)>& publish_;
  const jobs::TotalBudget budget_;
  std::vector<Task> tasks_;
  Faults faults_;
};

}  // namespace

std::vector<Case> sized(const runtime::Context& context, const std::vector<Case>& given,
                        std::optional<int64_t> shrink) {
  std::vector<Case> cases;
  for (Case entry : given) {
    entry.problem = context.keyed(shrink ? shrunk(entry.problem, *shrink) : entry.problem);
    entry.position = cases.size();
    if (std::ranges::count(cases, entry.problem, &Case::problem) == 0) cases.push_back(entry);
  }
  return cases;
}

Report run(runtime::Context& context, const std::vector<Case>& cases, const RunOptions& options,
           jobs::Progress& progress, const std::function<void(const Report&)>& publish) {
  return Run(context, cases, options, publish).to_end(progress);
}

}  // namespace gemmtune::bench
