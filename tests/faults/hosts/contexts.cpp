// Which CUDA context a call runs in, on two GPUs. The emulator faults a kernel that touches the other's memory.
#include "host.hpp"

using namespace host;

namespace {

// A plan that needs workspace takes another path than one that does not.
constexpr const char* variants[] = {"generic", split_variant};

CUcontext make_context(int ordinal) {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  MUST(cuCtxCreate(&context, nullptr, 0, ordinal));
#else
  MUST(cuCtxCreate(&context, 0, ordinal));
#endif
  return context;
}

void any_current_context() {
  const Context context;
  const CUcontext primaries[] = {use_gpu(0), use_gpu(1)};
  MUST(cuCtxSetCurrent(nullptr));
  const CUcontext own = make_context(1);
  for (const CUcontext home : {primaries[0], primaries[1], own}) {
    MUST(cuCtxSetCurrent(home));
    const Sum sum(tiny);
    const CUstream stream = make_stream();
    const Plan plans[] = {make_plan(context, tiny, variants[0]), make_plan(context, tiny, variants[1])};
    float expected = 0;
    const auto check = [&](CUcontext current, CUstream target, const auto& runner) {
      MUST(cuCtxSetCurrent(current));
      MUST(sum.add(runner, target));
      EXPECT(current_context() == current);
      MUST(cuCtxSetCurrent(home));
      EXPECT(sum.total(target) == ++expected);
    };
    for (const CUcontext current : {CUcontext{}, primaries[0], primaries[1], own}) {
      for (const CUstream target : {stream, CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
        // A default stream is the current context's, except to a plan, which has a context of its own.
        if (target == stream || current == nullptr || current == home) check(current, target, context);
        for (const Plan& plan : plans) check(current, target, plan);
      }
    }
  }
  EXPECT(context.stats().misses == 2);
}

void foreign_stream() {
  const Context context;
  use_gpu(1);
  const CUstream foreign = make_stream();
  use_gpu(0);
  const Sum sum(tiny);
  for (const char* variant : variants) {
    const Plan plan = make_plan(context, tiny, variant);
    EXPECT(sum.add(plan, foreign) != GEMMTUNE_OK);
  }
  EXPECT(sum.total(nullptr) == 0);
}

void resets() {
  const int64_t before = held();
  {
    const Context context;
    Plan stale[2];
    for (int life = 0; life < 6; ++life) {
      // A primary context comes back at the same address, and another is likely to.
      const bool primary = life < 3;
      const CUcontext cuda = primary ? use_gpu(1) : make_context(1);
      {
        const Sum sum(tiny);
        for (int index = 0; index < 2; ++index) {
          if (stale[index]) EXPECT(sum.add(stale[index], nullptr) != GEMMTUNE_OK && error_has("destroyed or reset"));
          stale[index] = make_plan(context, tiny, variants[index]);
          MUST(sum.add(stale[index], nullptr));
          MUST(sum.add(context, nullptr));
        }
        EXPECT(sum.total(nullptr) == 4);
      }
      MUST(primary ? cuDevicePrimaryCtxReset(1) : cuCtxDestroy(cuda));
    }
    EXPECT(context.stats().misses == 1);
    use_gpu(1);
    MUST(gemmtune_emulator_fail(""));
  }
  // Destroying the context has not handed the driver anything that went with an earlier one.
  EXPECT(held() == before && *gemmtune_emulator_last_fault() == '\0');
}

}  // namespace

int main(int count, char** arguments) {
  return play(count, arguments,
              {{"any_current_context", any_current_context}, {"foreign_stream", foreign_stream}, {"resets", resets}});
}
