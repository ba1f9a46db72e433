#include <pthread.h>
#include <unistd.h>

#include <utility>

#include "driver/driver.h"

#ifdef GEMMTUNE_THREAD_SANITIZER
extern "C" {
void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);
}
#endif

namespace emulator {
namespace {

// The driver's one lock orders all the threads that call it, which would hide their races from ThreadSanitizer.
struct Unobserved {
#ifdef GEMMTUNE_THREAD_SANITIZER
  Unobserved() {
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  ~Unobserved() {
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  }
#endif
};

void inject_failure(std::string_view name) {
  for (Injection& injection : driver().settings.injections) {
    if (injection.kind == Injection::missing && injection.text == name) reject(CUDA_ERROR_NOT_FOUND);
    if (injection.kind != Injection::call || (!injection.text.empty() && injection.text != name)) continue;
    if (++injection.matched != injection.index && injection.index) continue;
    const bool allocates = name.find("Alloc") != std::string_view::npos;
    const CUresult code = injection.code ? CUresult(injection.code)
                          : allocates    ? CUDA_ERROR_OUT_OF_MEMORY
                                         : CUDA_ERROR_UNKNOWN;
    constexpr int sticky_codes[] = {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
    if (std::count(std::begin(sticky_codes), std::end(sticky_codes), int(code))) driver().sticky = code;
    reject(code, "injected failure");
  }
}

}  // namespace

// Never destroyed, since a program's own destructors may still call the driver.
Driver& driver() {
  static Driver* const state = new Driver{read_settings()};
  return *state;
}

ThreadState& this_thread() {
  // Kept past the destructors of the thread's own objects for the same reason.
  thread_local ThreadState* state = nullptr;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(state, nullptr); });
    return made;
  }();
  if (!state) pthread_setspecific(key, state = new ThreadState);
  return *state;
}

void report(const std::string& text) {
  driver().last_fault = text;
  std::fprintf(stderr, "gemmtune emulator: %s\n", text.c_str());
}

void reject(CUresult code, const std::string& why) { throw Fault{code, why}; }

CUresult call(const char* symbol, Needs needs, const std::function<void()>& body) {
  [[maybe_unused]] const Unobserved unobserved;
  Driver& state = driver();
  if (this_thread().in_callback) return CUDA_ERROR_NOT_PERMITTED;
  // As with a card, the child of an initialised process cannot use the driver.
  if (const int process = state.process; process && process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  std::string_view name = symbol;
  name = name.substr(0, name.find("_v"));
  CUresult result = CUDA_SUCCESS;
  std::unique_lock lock(state.mutex);
  try {
    ++state.calls;
    inject_failure(name);
    require(needs == Needs::nothing || state.process, CUDA_ERROR_NOT_INITIALIZED);
    require(needs != Needs::health || !state.sticky, state.sticky);
    body();
  } catch (const Fault& fault) {
    result = CUresult(fault.code);
    if (!fault.text.empty()) report(std::string(name) + ": " + fault.text);
  } catch (const std::bad_alloc&) {
    result = CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    result = CUDA_ERROR_UNKNOWN;
    report(std::string(name) + ": internal error: " + error.what());
  }
  const auto callbacks = std::exchange(state.callbacks, {});
  lock.unlock();
  this_thread().in_callback = true;
  for (const auto& callback : callbacks) callback();
  this_thread().in_callback = false;
  return result;
}

}  // namespace emulator

using namespace emulator;

// For tests: the number of live "allocations", "allocated_bytes", "modules", "streams", "events" or "graphs", or of
// "calls" or "launches" so far. -1 for any other name.
EXPORT int64_t gemmtune_emulator_count(const char* what) {
  Driver& state = driver();
  const std::lock_guard lock(state.mutex);
  uint64_t bytes = 0;
  for (const Device& device : state.devices) bytes += device.allocated_bytes;
  const std::pair<std::string_view, uint64_t> counts[] = {
      {"allocations", state.owners.size()},
      {"allocated_bytes", bytes},
      {"modules", state.modules.objects.size()},
      {"streams", state.streams.objects.size()},
      {"events", state.events.objects.size()},
      {"graphs", state.graphs.objects.size() + state.executables.objects.size()},
      {"calls", state.calls},
      {"launches", state.launches}};
  for (const auto& [name, count] : counts) {
    if (what && name == what) return int64_t(count);
  }
  return -1;
}

// For tests: replaces the injected failures with `items`, written as in GEMMTUNE_EMULATOR_FAIL and counted from now.
EXPORT CUresult gemmtune_emulator_fail(const char* items) {
  const std::lock_guard lock(driver().mutex);
  driver().last_fault.clear();
  try {
    driver().settings.injections = parse_injections(items ? items : "");
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    report(fault.text);
    return CUDA_ERROR_INVALID_VALUE;
  }
}

// For tests: the latest message, valid until this thread asks again.
EXPORT const char* gemmtune_emulator_last_fault() {
  thread_local std::string text;
  const std::lock_guard lock(driver().mutex);
  text = driver().last_fault;
  return text.c_str();
}
