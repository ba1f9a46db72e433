// What the programs of this folder share. Each is a user's program: it sees the public header and the driver, which
// is the emulator. GEMMTUNE_DB names a folder with a `kernels` folder in it.
#pragma once

#include <cuda.h>
#include <gemmtune/gemmtune.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

extern "C" {
int64_t gemmtune_emulator_count(const char* what);
CUresult gemmtune_emulator_fail(const char* items);
const char* gemmtune_emulator_last_fault();
}

namespace host {

// What a failure message starts with, such as the case of a loop.
inline std::string situation;

[[noreturn]] void give_up(const char* file, int line, const char* text);

#define EXPECT(...) ((__VA_ARGS__) ? void() : host::give_up(__FILE__, __LINE__, #__VA_ARGS__))
// For a gemmtune_status or a CUresult.
#define MUST(...) EXPECT((__VA_ARGS__) == 0)

struct Scene {
  std::string_view name;
  void (*play)();
};

// Plays the scene that the first argument names.
int play(int count, char** arguments, std::initializer_list<Scene> scenes);
// A number that follows the scene's name, counted from 1. It is 1 if there is none.
int64_t argument(size_t position = 1);

// Starts the driver, and makes a GPU's primary context current.
CUcontext use_gpu(int ordinal);
CUcontext current_context();
CUstreamCaptureMode capture_mode();
CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
// Live allocations, modules, streams, events and graphs.
int64_t held();
bool error_has(std::string_view text);

// Ends the capture, which must be intact and hold something.
CUgraphExec end_capture(CUstream stream);
CUgraphExec capture(CUstream stream, const std::function<void()>& enqueue);

// A database with no records, that shares the binaries of GEMMTUNE_DB.
std::string fresh_db();

class Context {
 public:
  explicit Context(const std::string& db = fresh_db(), gemmtune_options options = GEMMTUNE_OPTIONS_INIT);
  Context(const Context&) = delete;
  ~Context() { gemmtune_context_destroy(handle_); }

  operator gemmtune_context*() const { return handle_; }
  gemmtune_stats stats() const;

 private:
  gemmtune_context* handle_ = nullptr;
};

// For an A100 with four SMs, the fastest way through `deep` splits K, and so needs workspace.
struct Shape {
  int m, n, k;
};
inline constexpr Shape tiny{8, 16, 64}, deep{16, 8, 8192};

// Row-major nt, of f16 into f32, with beta 1.
gemmtune_problem problem_of(Shape shape);

struct DestroyPlan {
  void operator()(gemmtune_plan* plan) const { gemmtune_plan_destroy(plan); }
};
using Plan = std::unique_ptr<gemmtune_plan, DestroyPlan>;

// D += A B, in the current CUDA context. A holds one number and B ones, so each call adds that number to `total`.
class Sum {
 public:
  explicit Sum(Shape shape, int addend = 1);
  Sum(const Sum&) = delete;
  ~Sum();

  void set_addend(int addend, CUstream stream) const;
  gemmtune_status add(gemmtune_context* context, CUstream stream) const;
  gemmtune_status add(const Plan& plan, CUstream stream) const;
  // Waits for the stream. -1 if the elements of D disagree.
  float total(CUstream stream) const;

  const gemmtune_problem problem;
  gemmtune_operands operands = GEMMTUNE_OPERANDS_INIT;

 private:
  CUdeviceptr a_ = 0, b_ = 0, d_ = 0;
};

// With no variant, the context chooses.
Plan make_plan(gemmtune_context* context, Shape shape, const char* variant = nullptr);
int64_t workspace_bytes(const Plan& plan);

inline constexpr const char* split_variant = "ampere tile_m=16 tile_n=8 tile_k=32 split_k=2";

}  // namespace host
