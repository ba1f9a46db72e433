// Stream capture, and the life of graphs.
#include <atomic>
#include <chrono>
#include <thread>

#include "host.hpp"

using namespace host;

namespace {

// A stream whose work never ends while this lasts, so that a wait for the whole context would not either.
class BusyStream {
 public:
  BusyStream() {
    const auto linger = [](void* released) {
      while (!*static_cast<std::atomic<bool>*>(released)) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    MUST(cuLaunchHostFunc(stream_, linger, &released_));
  }
  BusyStream(const BusyStream&) = delete;
  ~BusyStream() {
    released_ = true;
    MUST(cuStreamSynchronize(stream_));
  }

 private:
  CUstream stream_ = make_stream();
  std::atomic<bool> released_ = false;
};

constexpr CUstreamCaptureMode modes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                                         CU_STREAM_CAPTURE_MODE_RELAXED};

void on_thread(bool another, const std::function<void()>& work) {
  const auto checked = [&] {
    const CUcontext before = current_context();
    work();
    EXPECT(current_context() == before);
    EXPECT(capture_mode() == CU_STREAM_CAPTURE_MODE_GLOBAL);
  };
  another ? std::thread(checked).join() : checked();
}

Shape shape() { return argument() == 1 ? tiny : deep; }

void capture_one(CUstreamCaptureMode mode, bool another_thread, const Context& context) {
  const Sum sum(shape());
  const CUstream stream = make_stream();
  const gemmtune_stats before = context.stats();
  CUgraphExec graph = nullptr;
  {
    const BusyStream busy;
    MUST(cuStreamBeginCapture(stream, mode));
    on_thread(another_thread, [&] { MUST(sum.add(context, stream)); });
    graph = end_capture(stream);
  }
  EXPECT(context.stats().timed == before.timed && context.stats().verified == before.verified);
  EXPECT(sum.total(stream) == 0);
  for (const int addend : {2, 3}) {
    sum.set_addend(addend, stream);
    MUST(cuGraphLaunch(graph, stream));
  }
  EXPECT(sum.total(stream) == 5);
}

void into_the_graph() {
  use_gpu(0);
  const std::string tuned_db = fresh_db();
  const Context warm(tuned_db);
  const Sum warm_up(shape());
  MUST(warm_up.add(warm, make_stream()));
  EXPECT(argument() == 1 || workspace_bytes(make_plan(warm, shape())) > 0);
  for (const CUstreamCaptureMode mode : modes) {
    for (const bool another_thread : {false, true}) {
      situation = "mode " + std::to_string(mode) + (another_thread ? ", another thread" : "");
      const Context cold, stored(tuned_db);
      for (const Context* context : {&cold, &stored, &warm}) capture_one(mode, another_thread, *context);
      EXPECT(cold.stats().unverified == 1 && stored.stats().unverified == 0);
    }
  }
}

void beside_the_graph() {
  use_gpu(0);
  const Context warm;
  const Plan split = make_plan(warm, tiny, split_variant);
  const CUstream capturing = make_stream();
  for (const CUstreamCaptureMode mode : modes) {
    for (const bool another_thread : {false, true}) {
      situation = "mode " + std::to_string(mode) + (another_thread ? ", another thread" : "");
      const Sum sum(tiny);
      const CUstream other = make_stream();
      MUST(cuStreamBeginCapture(capturing, mode));
      MUST(sum.add(split, capturing));
      on_thread(another_thread, [&] {
        const Context cold;
        MUST(sum.add(cold, other));
        MUST(sum.add(split, other));
        MUST(gemmtune_stream_synchronize(cold, other));
        EXPECT(cold.stats().timed > 0);
      });
      MUST(cuGraphLaunch(end_capture(capturing), other));
      EXPECT(sum.total(other) == 3);
    }
  }
}

void refusals() {
  use_gpu(0);
  gemmtune_options options = GEMMTUNE_OPTIONS_INIT;
  options.on_miss = GEMMTUNE_ON_MISS_REQUIRE;
  const Context context(fresh_db(), options);
  const Plan plan = make_plan(context, tiny, split_variant);
  const Sum sum(tiny);
  const CUstream blocking = make_stream(CU_STREAM_DEFAULT);
  const CUgraphExec graph = capture(blocking, [&] {
    EXPECT(sum.add(context, blocking) == GEMMTUNE_ERROR_MISS);
    EXPECT(sum.add(context, nullptr) == GEMMTUNE_ERROR_DEVICE && error_has("pass the capturing stream"));
    EXPECT(sum.add(plan, CU_STREAM_LEGACY) == GEMMTUNE_ERROR_DEVICE);
    float element = 0;
    for (const CUstream stream : {blocking, CUstream{}}) {
      EXPECT(gemmtune_memory_upload(context, sum.operands.d, &element, 4, stream) != GEMMTUNE_OK &&
             error_has("captur"));
      EXPECT(gemmtune_memory_download(context, &element, sum.operands.d, 4, stream) != GEMMTUNE_OK);
      EXPECT(gemmtune_stream_synchronize(context, stream) != GEMMTUNE_OK);
    }
    MUST(sum.add(plan, blocking));
  });
  MUST(cuGraphLaunch(graph, blocking));
  EXPECT(sum.total(blocking) == 1);
}

void replays() {
  use_gpu(0);
  const Context context;
  const Sum first(tiny, 1), second(tiny, 2), direct(tiny, 3), large({200, 16, 64}), chosen(tiny);
  const CUstream one = make_stream(), two = make_stream(), three = make_stream();
  Plan plan = make_plan(context, tiny, split_variant);
  EXPECT(workspace_bytes(plan) > 0);
  const Plan larger = make_plan(context, {200, 16, 64}, split_variant);
  const CUgraphExec first_graph = capture(one, [&] {
    MUST(first.add(plan, one));
    MUST(chosen.add(context, one));
  });
  const CUgraphExec second_graph = capture(one, [&] { MUST(second.add(plan, one)); });
  const CUgraphExec growing_graph = capture(one, [&] {
    MUST(direct.add(plan, one));
    MUST(large.add(larger, one));
  });
  // All that might free what the graphs use: more workspace, a search that replaces a kernel, and the plan's end.
  MUST(cuGraphLaunch(growing_graph, one));
  MUST(large.add(larger, one));
  MUST(gemmtune_tune(context, &chosen.problem, nullptr));
  EXPECT(large.total(one) == 2);
  const Plan again = make_plan(context, tiny, split_variant);
  plan.reset();

  const auto count = static_cast<float>(argument());
  for (int replay = 0; replay < argument(); ++replay) {
    MUST(cuGraphLaunch(first_graph, two));
    MUST(cuGraphLaunch(second_graph, three));
    MUST(direct.add(again, one));
    if (replay % 10 == 9) MUST(cuStreamSynchronize(two));
  }
  EXPECT(first.total(two) == count && chosen.total(two) == count);
  EXPECT(second.total(three) == 2 * count && direct.total(one) == 3 * (count + 1));
}

void graphs_come_and_go() {
  use_gpu(0);
  const Context context;
  const Plan plan = make_plan(context, tiny, split_variant);
  const Sum kept(tiny, 1), passing(tiny, 2);
  const CUstream one = make_stream(), two = make_stream();
  const int64_t before = gemmtune_emulator_count("allocations");
  const CUgraphExec kept_graph = capture(one, [&] { MUST(kept.add(plan, one)); });
  for (int count = 1; count <= 50; ++count) {
    const CUgraphExec graph = capture(one, [&] { MUST(passing.add(plan, one)); });
    MUST(cuGraphLaunch(graph, one));
    MUST(cuGraphLaunch(kept_graph, two));
    MUST(cuGraphExecDestroy(graph));
    EXPECT(passing.total(one) == 2.0F * count && kept.total(two) == 1.0F * count);
  }
  EXPECT(gemmtune_emulator_count("allocations") == before + 2);
}

}  // namespace

int main(int count, char** arguments) {
  return play(count, arguments,
              {{"into_the_graph", into_the_graph},
               {"beside_the_graph", beside_the_graph},
               {"refusals", refusals},
               {"replays", replays},
               {"graphs_come_and_go", graphs_come_and_go}});
}
