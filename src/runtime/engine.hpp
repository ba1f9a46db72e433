#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "plan/plan.hpp"
#include "runtime/records.hpp"
#include "runtime/services.hpp"
#include "runtime/workspaces.hpp"
#include "tune/shortlist.hpp"

namespace gemmtune::runtime {

class Engine;

struct TuneOptions {
  bool force = false;         // search again, even if the database has the answer
  std::vector<Failure> skip;  // as in tune::Search
  tune::Observer observer;
  int64_t budget_ms = 0;  // for this search; 0: the settings'
};

// A problem with its kernel chosen and loaded. It lasts as long as its Context.
struct Prepared {
  Engine* engine;
  plan::Plan plan;
  Record record;             // with the entry that runs as its best, and no runners-up
  bool provisional = false;  // chosen under capture: the next call outside one chooses again
};

// Tunes, loads and keeps plans in one CUDA context. One thread at a time does any of that, so timings are undisturbed
// and threads that miss together share one search.
class Engine {
 public:
  // `context` must be current, and `context_id` is its id.
  Engine(Services& services, Records& records, CUcontext context, unsigned long long context_id);

  // False once the application has destroyed or reset the CUDA context, and so all that was loaded in it.
  bool is_alive() const { return gpu::context_id(loader_.context()) == context_id_; }
  bool is_current() const { return gpu::context_id(nullptr) == context_id_; }

  plan::Loader& loader() { return loader_; }
  Workspaces& workspaces() { return workspaces_; }

  // From the cache, a record or the miss policy. Before tuning it waits for `stream`, if one is given.
  const Prepared& prepare(const Problem& problem, bool capturing, std::optional<CUstream> stream);
  const Prepared& prepare(const Problem& problem, const Variant& variant);

  bool is_tuned(const Record& record);
  Record tune(const Problem& problem, const TuneOptions& options);

  // Needs the CUDA context to be current.
  plan::Plan load(const Problem& problem, const Entry& entry);

 private:
  class Turn;

  const Prepared* cached(const Problem& problem, bool capturing);
  Prepared choose(const Problem& problem, bool capturing, std::optional<CUstream> stream);
  std::optional<Prepared> serve(const Match& match, bool capturing);
  std::optional<std::string> verify_small(const Match& match, const tune::Built& built);
  Prepared first_pick(const Problem& problem, bool capturing);
  Record measure(const Problem& problem, const std::optional<Record>& earlier, const TuneOptions& options);
  bool needs_older_compiler(const Record& record);
  void save(const Record& record);
  const gpu::CublasLt* cublaslt();

  Services& services_;
  Records& records_;
  const unsigned long long context_id_;
  plan::Loader loader_;
  Workspaces workspaces_;

  std::mutex turn_mutex_;                                       // guards the members down to `plans_mutex_`
  std::optional<std::unique_ptr<gpu::CublasLt>> cublaslt_;      // once it has been looked for
  std::map<std::string, std::optional<std::string>> verdicts_;  // by variant and binaries: why it is wrong, if it is
  std::set<std::string> run_unverified_;
  std::deque<Prepared> prepared_;  // never shrinks: graphs and other threads may hold any of them
  std::map<std::pair<Problem, Variant>, const Prepared*> forced_;

  std::shared_mutex plans_mutex_;
  std::map<Problem, const Prepared*> plans_;
};

}  // namespace gemmtune::runtime
