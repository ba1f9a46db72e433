#include "jit/compiler.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "jit/nvrtc.hpp"

namespace gemmtune::jit {
namespace {

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

// Runs `work` on 0..count-1 in order of starting, and passes on the first exception. `proceed` runs on the calling
// thread, after each job and ten times a second.
void run_on_all_cores(int count, const std::function<void(int)>& work, const std::function<bool(int done)>& proceed) {
  // Each compilation takes about 100 MB.
  constexpr int max_threads = 64;
  std::mutex mutex;
  std::condition_variable finished;
  int next = 0, done = 0;
  std::exception_ptr failure;
  const auto worker = [&](const std::stop_token& stop) {
    for (std::unique_lock lock(mutex); next < count && !failure && !stop.stop_requested();) {
      const int job = next++;
      lock.unlock();
      std::exception_ptr thrown;
      try {
        work(job);
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (!failure) failure = std::move(thrown);
      ++done;
      finished.notify_one();
    }
  };
  std::vector<std::jthread> threads;
  struct StopAll {
    std::vector<std::jthread>& threads;
    ~StopAll() {
      for (std::jthread& thread : threads) thread.request_stop();
    }
  } const stop_all{threads};
  try {
    for (int left = std::min({count, usable_cores(), max_threads}); left > 0; --left) threads.emplace_back(worker);
  } catch (const std::system_error& error) {
    if (threads.empty()) fail(GEMMTUNE_ERROR_OUT_OF_MEMORY, "no thread can be started to compile: {}", error.what());
  }
  for (int seen = 0; proceed(seen) && seen < count;) {
    std::unique_lock lock(mutex);
    finished.wait_for(lock, std::chrono::milliseconds(100), [&] { return done != seen; });
    if (failure) std::rethrow_exception(failure);
    seen = done;
  }
}

}  // namespace

Compiler::Compiler(std::string nvrtc, std::vector<std::string> dbs)
    : nvrtc_path_(std::move(nvrtc)), dbs_(std::move(dbs)) {}

const Nvrtc& Compiler::nvrtc() { return Nvrtc::open(nvrtc_path_); }

bool Compiler::available() {
  try {
    nvrtc();
    return true;
  } catch (const Error& error) {
    if (error.status() != GEMMTUNE_ERROR_NO_COMPILER) throw;
    return false;
  }
}

bool Compiler::has_target(const std::string& arch) { return nvrtc().has_target(arch); }

int Compiler::release() { return nvrtc().release(); }

std::string Compiler::version() { return nvrtc().version(); }

BinaryPointer Compiler::find(const std::string& hash) {
  for (const std::string& db : dbs_) {
    try {
      if (BinaryPointer binary = read_binary(db, hash)) return binary;
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
  }
  return unsaved(hash);
}

BinaryPointer Compiler::cached(const std::string& key) {
  for (const std::string& db : dbs_) {
    try {
      const std::optional<std::string> hash = read_reference(db, key);
      if (BinaryPointer binary = hash ? find(*hash) : nullptr) return binary;
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
  }
  return unsaved(key);
}

BinaryPointer Compiler::unsaved(const std::string& key_or_hash) {
  const std::lock_guard lock(unsaved_mutex_);
  const auto found = unsaved_.find(key_or_hash);
  return found == unsaved_.end() ? nullptr : found->second;
}

void Compiler::store(const std::string& key, const BinaryPointer& binary) {
  if (!dbs_.empty()) {
    try {
      write_binary(dbs_.front(), *binary);
      write_reference(dbs_.front(), key, binary->hash);
      return;
    } catch (const Error& error) {
      log::warn("a kernel stays in memory only: {}", error.what());
    }
  }
  const std::lock_guard lock(unsaved_mutex_);
  unsaved_[key] = unsaved_[binary->hash] = binary;
}

std::vector<Compiled> Compiler::compile(const std::vector<Source>& sources, const CompileProgress& progress) {
  if (sources.empty()) return {};
  const Nvrtc& compiler = nvrtc();
  const Busy busy;
  const std::lock_guard lock(compiling_);

  struct Job {
    const Source* source;
    const std::string* key;
    Compiled* result;
  };
  std::map<std::string, Compiled> results;
  std::vector<const Compiled*> answers;
  std::vector<Job> jobs;
  for (const Source& source : sources) {
    const auto [slot, added] = results.try_emplace(compiler.key(source));
    auto& [key, result] = *slot;
    answers.push_back(&result);
    if (added) result.binary = cached(key);
    if (added && !result.binary) jobs.push_back({&source, &key, &result});
  }
  const auto work = [&](int index) {
    const Job& job = jobs[index];
    // Another process may have compiled it while this job waited.
    job.result->binary = cached(*job.key);
    if (job.result->binary) return;
    ++compiled_;
    *job.result = compiler.compile(*job.source);
    if (job.result->binary) store(*job.key, job.result->binary);
  };
  const int total = static_cast<int>(jobs.size());
  if (total > 0) run_on_all_cores(total, work, [&](int done) { return !progress || progress(done, total); });

  std::vector<Compiled> compiled;
  for (const Compiled* answer : answers) compiled.push_back(*answer);
  return compiled;
}

std::vector<BinaryPointer> Compiler::compile_all(const std::vector<Source>& sources) {
  std::vector<BinaryPointer> binaries;
  for (Compiled& result : compile(sources)) {
    if (!result.binary) {
      fail(GEMMTUNE_ERROR_COMPILE, "{} does not compile: {}", sources[binaries.size()].entry, result.error);
    }
    binaries.push_back(std::move(result.binary));
  }
  return binaries;
}

std::vector<Source> sources(const Recipe& recipe) {
  std::vector<Source> all;
  for (const Step& step : recipe.steps) all.push_back(step.source);
  return all;
}

}  // namespace gemmtune::jit
