// 32 threads on one context, with an empty database. Built with -fsanitize=thread, it also shows races.
#include <barrier>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

#include "host.hpp"

using namespace host;

namespace {

constexpr int threads = 32, rounds = 4, distinct_shapes = 3;

Shape distinct(int thread) { return {16, 8 + 8 * (thread % distinct_shapes), 96}; }

void together(const std::function<void(int thread, std::barrier<>& barrier)>& work) {
  std::barrier barrier(threads);
  std::vector<std::jthread> running;
  for (int thread = 0; thread < threads; ++thread) running.emplace_back(work, thread, std::ref(barrier));
}

// Many threads share each of these, except the per-thread one and their own.
CUstream stream_for(int thread, CUstream shared) {
  const CUstream common[] = {nullptr, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, shared};
  return thread % 2 == 0 ? common[thread / 2 % 4] : make_stream();
}

void miss_together(const Context& context) {
  together([&](int thread, std::barrier<>& barrier) {
    use_gpu(0);
    const Sum sum(deep, 1 + thread % 4);
    const CUstream stream = stream_for(thread, nullptr);
    barrier.arrive_and_wait();
    MUST(sum.add(context, stream));
    barrier.arrive_and_wait();
    EXPECT(sum.total(stream) == 1.0F + thread % 4);
  });
  EXPECT(context.stats().misses == 1 && context.stats().hits == threads - 1);
  EXPECT(workspace_bytes(make_plan(context, deep)) > 0);
}

void mix_everything(const Context& context) {
  const CUstream shared_stream = make_stream();
  const Plan shared_plan = make_plan(context, tiny, split_variant);
  together([&](int thread, std::barrier<>& barrier) {
    use_gpu(0);
    const int addend = 1 + thread % 4;
    const Sum own(distinct(thread), addend), split(tiny, addend);
    const CUstream stream = stream_for(thread, shared_stream), capturing = make_stream();
    barrier.arrive_and_wait();
    for (int round = 0; round < rounds; ++round) {
      if (thread % 5 == round) MUST(gemmtune_tune(context, &own.problem, nullptr));
      MUST(own.add(context, stream));
      MUST(split.add(shared_plan, stream));
      MUST(split.add(make_plan(context, tiny, split_variant), stream));
      MUST(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
      MUST(own.add(context, capturing));
      MUST(split.add(shared_plan, capturing));
      const CUgraphExec graph = end_capture(capturing);
      MUST(cuGraphLaunch(graph, stream));
      MUST(cuGraphExecDestroy(graph));
      EXPECT(gemmtune_gemm(context, nullptr, nullptr, stream) != GEMMTUNE_OK && error_has("NULL"));
      if (thread % 8 == round) MUST(gemmtune_context_flush(context));
      EXPECT(context.stats().launches > 0);
    }
    barrier.arrive_and_wait();
    EXPECT(own.total(stream) == 2.0F * rounds * addend && split.total(stream) == 3.0F * rounds * addend);
  });
  EXPECT(context.stats().misses == 1 + distinct_shapes);
}

}  // namespace

// NVRTC is not instrumented, so ThreadSanitizer sees its locks and allocations but not the atomics that order them.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "called_from_lib:libnvrtc.so";
}

int main() {
  setenv("GEMMTUNE_EMULATOR_DEVICE", "a100-sxm-80", 1);
  setenv("GEMMTUNE_EMULATOR_SMS", "4", 1);
  setenv("GEMMTUNE_EMULATOR_INTERLEAVE", "1", 1);
  std::string db = std::filesystem::temp_directory_path() / "gemmtune-XXXXXX";
  EXPECT(mkdtemp(db.data()) != nullptr);
  use_gpu(0);
  {
    const Context context(db);
    miss_together(context);
    mix_everything(context);

    int64_t keys = 0;
    for (const auto& file : std::filesystem::directory_iterator(db + "/kernels"))
      keys += file.path().extension() == ".ref";
    EXPECT(keys > 0 && context.stats().compiled == keys);
  }
  std::filesystem::remove_all(db);
}
