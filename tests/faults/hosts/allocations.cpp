#include "allocations.hpp"

#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

namespace allocations {
namespace {

using Site = std::array<void*, 5>;  // malloc, operator new and three callers

uintptr_t library_start = 0, library_end = 0;
thread_local bool counting = false, surveying = false, inside = false;
int64_t calls = 0, failing = 0;

struct Stack {
  std::array<void*, 8> frames{};
  int depth = 0;

  void take() { depth = backtrace(frames.data(), static_cast<int>(frames.size())); }
  void print() const { backtrace_symbols_fd(frames.data(), depth, STDERR_FILENO); }
} latest_failure;

struct Books {
  std::mutex mutex;
  std::set<void*> blocks;
  std::set<Site> sites;
  std::vector<int64_t> firsts;
};
Books* books = nullptr;

[[gnu::constructor]] void find_library() {
  books = new Books;
  const auto visit = [](dl_phdr_info* object, size_t, void*) {
    if (std::strstr(object->dlpi_name, "/libgemmtune.so") == nullptr) return 0;
    for (int index = 0; index < object->dlpi_phnum; ++index) {
      const auto& segment = object->dlpi_phdr[index];
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      library_start = object->dlpi_addr + segment.p_vaddr;
      library_end = library_start + segment.p_memsz;
    }
    return 1;
  };
  dl_iterate_phdr(visit, nullptr);
}

// The books allocate too.
template <class Work>
void keep_books(const Work& work) {
  if (books == nullptr || std::exchange(inside, true)) return;
  {
    const std::lock_guard lock(books->mutex);
    work();
  }
  inside = false;
}

}  // namespace

void survey() {
  fail(0);
  surveying = true;
}

void fail(int64_t index) {
  calls = 0;
  failing = index;
  counting = true;
}

void stop() { counting = surveying = false; }

std::vector<int64_t> first_at_each_site() { return books->firsts; }

void trace_crashes() {
  for (const int number : {SIGABRT, SIGSEGV}) {
    std::signal(number, [](int) {
      Stack crash;
      crash.take();
      latest_failure.print();
      crash.print();
      _exit(3);
    });
  }
}

int64_t live() { return std::ssize(books->blocks); }

}  // namespace allocations

#ifndef GEMMTUNE_SANITIZED
using namespace allocations;

extern "C" void* __libc_malloc(size_t bytes);
extern "C" void __libc_free(void* block);

extern "C" [[gnu::visibility("default")]] void* malloc(size_t bytes) noexcept {
  const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
  if (caller < library_start || caller >= library_end) return __libc_malloc(bytes);
  if (counting && ++calls == failing) {
    latest_failure.take();
    errno = ENOMEM;
    return nullptr;
  }
  Site site{};
  if (surveying) backtrace(site.data(), site.size());
  void* block = __libc_malloc(bytes);
  keep_books([&] {
    books->blocks.insert(block);
    if (surveying && books->sites.insert(site).second) books->firsts.push_back(calls);
  });
  return block;
}

extern "C" [[gnu::visibility("default")]] void free(void* block) noexcept {
  keep_books([block] { books->blocks.erase(block); });
  __libc_free(block);
}
#endif
