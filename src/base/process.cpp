#include "base/process.hpp"

#include <atomic>
#include <system_error>

#include "base/error.hpp"

namespace gemmtune {
namespace {

std::atomic<int> busy = 0;
std::atomic<bool> forked_while_busy = false;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked_while_busy = busy > 0; });
}

}  // namespace

Busy::Busy() {
  if (forked_while_busy) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "this process was forked while another thread was compiling, tuning or saving, so it cannot do so: spawn it");
  }
  ++busy;
}

Busy::~Busy() { --busy; }

pthread_key_t make_thread_key(void (*destroy)(void*)) {
  pthread_key_t key{};
  if (const int error = pthread_key_create(&key, destroy); error != 0) {
    throw std::system_error(error, std::generic_category(), "pthread_key_create");
  }
  return key;
}

}  // namespace gemmtune
