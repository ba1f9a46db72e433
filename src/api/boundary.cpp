#include "api/boundary.hpp"

#include <array>
#include <cstdlib>
#include <new>

#include "base/process.hpp"

namespace gemmtune::api {
namespace {

thread_local const char* last_error = "";

struct ErrorText {
  std::string text;
  ~ErrorText() { last_error = ""; }
};

gemmtune_status remember(gemmtune_status status, const char* message) noexcept {
  try {
    last_error = (per_thread<ErrorText>().text = message).c_str();
  } catch (const std::exception&) {
    last_error = "the host is out of memory";
  }
  return status;
}

}  // namespace

gemmtune_status status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return remember(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return remember(GEMMTUNE_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return remember(GEMMTUNE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return remember(GEMMTUNE_ERROR_INTERNAL, "a callback threw an exception");
  }
}

void check_size(std::string_view argument, uint64_t size, size_t least) {
  constexpr uint64_t most = 4096;
  if (size >= least && size <= most) return;
  invalid("{}->size is {}, but must be the struct's size in bytes, from {} to {}: start from its _INIT macro", argument,
          size, least, most);
}

void copy_input(std::string_view argument, const void* given, void* known, size_t known_size, size_t least) {
  uint64_t size = 0;
  std::memcpy(&size, given, sizeof size);
  check_size(argument, size, least);
  for (size_t offset = known_size; offset < size; ++offset) {
    if (static_cast<const char*>(given)[offset] == 0) continue;
    invalid("{} has a nonzero field at byte {}, but gemmtune {} knows only its first {} bytes", argument, offset,
            GEMMTUNE_VERSION, known_size);
  }
  std::memset(known, 0, known_size);
  std::memcpy(known, given, std::min<uint64_t>(size, known_size));
}

char* owned_text(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace gemmtune::api

const char* gemmtune_version(void) { return GEMMTUNE_VERSION; }

const char* gemmtune_last_error(void) { return gemmtune::api::last_error; }

const char* gemmtune_status_name(gemmtune_status status) {
  constexpr std::array names{"ok",     "invalid_argument", "not_supported", "no_driver", "no_compiler", "compile",
                             "device", "out_of_memory",    "database",      "miss",      "cancelled",   "internal"};
  return status >= 0 && status < std::ssize(names) ? names[status] : "unknown";
}

void gemmtune_string_free(char* text) { std::free(text); }
