#include "jit/exit_guard.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"

namespace gemmtune::jit {
namespace {

std::atomic<int> uses = 0;
thread_local int own_uses = 0;  // a signal handler may call exit() from inside one
std::atomic<unsigned> finished = 0;
std::atomic<bool> exiting = false;

void wait_for_uses() {
  using namespace std::chrono;
  if (exiting.exchange(true)) return;
  const auto deadline = steady_clock::now() + seconds(30);
  while (uses > own_uses && steady_clock::now() < deadline) std::this_thread::sleep_for(milliseconds(1));
}

// exit() destroys its thread's objects before it runs any handler, so this comes before all of NVRTC's.
[[gnu::constructor]] void watch_main_thread() {
  pthread_atfork(nullptr, nullptr, [] { uses = own_uses; });
  if (gettid() != getpid()) return;
  struct Watch {
    ~Watch() { wait_for_uses(); }
  };
  [[maybe_unused]] thread_local const Watch watch;
}

}  // namespace

ExitGuard::ExitGuard() {
  ++uses;
  if (exiting) {
    --uses;
    fail(GEMMTUNE_ERROR_NO_COMPILER, "a kernel must be compiled, but the process is exiting");
  }
  ++own_uses;
}

ExitGuard::~ExitGuard() {
  // For an exit() on another thread. The latest handler runs first, and NVRTC adds its own during its first runs.
  if (std::has_single_bit(++finished)) on_exit([](int, void*) { wait_for_uses(); }, nullptr);
  --own_uses;
  --uses;
}

}  // namespace gemmtune::jit
