// What every C entry point shares: exceptions become statuses, and structs of any release become this release's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "jobs/background.hpp"
#include "runtime/context.hpp"

struct gemmtune_context : gemmtune::runtime::Context {
  using Context::Context;

  gemmtune::jobs::Background background{*this};
};

struct gemmtune_plan {
  gemmtune_context* context;
  gemmtune::Request request;
  const gemmtune::runtime::ChosenPlan* chosen;  // null if D has no elements
};

namespace gemmtune::api {

// Call it while an exception is being handled. Keeps the message for gemmtune_last_error.
gemmtune_status status_of_current_exception() noexcept;

template <class Body>
gemmtune_status guarded(const Body& body) {
  try {
    body();
    return GEMMTUNE_OK;
  } catch (...) {
    // No C++ exception: a callback has ended its thread, as Python ends a daemon's at exit. Stopping that would abort.
    if (!std::current_exception()) throw;
    return status_of_current_exception();
  }
}

template <class Value>
Value& required(std::string_view argument, Value* pointer) {
  if (pointer == nullptr) invalid("{} is NULL, but this call needs it", argument);
  return *pointer;
}

// An output pointer, which is NULL if the call then fails.
template <class Value>
Value*& cleared(std::string_view argument, Value** pointer) {
  return required(argument, pointer) = nullptr;
}

// Throws unless `size` is that of some release's struct.
void check_size(std::string_view argument, uint64_t size, size_t least);
// Also throws if a field that this release lacks is set.
void copy_input(std::string_view argument, const void* given, void* known, size_t known_size, size_t least);

// No caller can have an input shorter than the first release's. An output may be cut after its first field.
template <class Struct>
inline constexpr size_t least_size = 2 * sizeof(uint64_t);
template <>
inline constexpr size_t least_size<gemmtune_problem> = 248;
template <>
inline constexpr size_t least_size<gemmtune_operands> = 104;
template <>
inline constexpr size_t least_size<gemmtune_options> = 96;
template <>
inline constexpr size_t least_size<gemmtune_experts_layer> = 160;
template <>
inline constexpr size_t least_size<gemmtune_experts_operands> = 88;
template <>
inline constexpr size_t least_size<gemmtune_tensor> = 88;

// The caller's struct if it has this release's size, otherwise a copy in `spare`.
template <class Struct>
const Struct& input(std::string_view argument, const Struct* given, Struct& spare) {
  if (required(argument, given).size == sizeof(Struct)) return *given;
  copy_input(argument, given, &spare, sizeof spare, least_size<Struct>);
  spare.size = sizeof spare;
  return spare;
}

inline Request request_of(const gemmtune_problem* problem) {
  gemmtune_problem spare;
  return make_request(input("problem", problem, spare));
}

// Fills the caller's struct as far as its size, which it keeps.
template <class Struct>
void output(std::string_view argument, Struct* wanted, Struct value) {
  value.size = required(argument, wanted).size;
  check_size(argument, value.size, least_size<Struct>);
  std::memcpy(wanted, &value, std::min<uint64_t>(value.size, sizeof value));
}

// For gemmtune_string_free.
char* owned_text(const std::string& text);

}  // namespace gemmtune::api
