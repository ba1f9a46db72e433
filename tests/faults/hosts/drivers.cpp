// What real drivers and cuBLASLt ask of the library.
#include <cstdio>

#include "host.hpp"

using namespace host;

namespace {

// Most of what the library asks of a driver, for drivers of other versions or with calls missing.
void tour() {
  use_gpu(0);
  const Context context;
  const Sum sum(tiny);
  const Plan plan = make_plan(context, tiny, split_variant);
  MUST(sum.add(context, nullptr));
  EXPECT(sum.total(nullptr) == 1 && context.stats().timed > 0);
  CUstream stream = nullptr;
  for (int count = 2; count <= 20; ++count) {
    stream = make_stream();
    MUST(sum.add(plan, stream));
    EXPECT(sum.total(stream) == 1.0F * count);
  }
  const CUgraphExec graph = capture(stream, [&] {
    MUST(sum.add(plan, stream));
    MUST(sum.add(context, stream));
  });
  MUST(cuGraphLaunch(graph, stream));
  EXPECT(sum.total(stream) == 22);
}

// Half of each row of A and B.
void padded_operands() {
  use_gpu(0);
  const Context context;
  const Sum sum({128, 64, 128});
  gemmtune_problem problem = problem_of({128, 64, 64});
  problem.lda = problem.ldb = 128;
  gemmtune_plan* plan = nullptr;
  MUST(gemmtune_plan_create_variant(context, &problem, "blackwell tile_m=128", &plan));
  MUST(sum.add(Plan(plan), nullptr));
  EXPECT(sum.total(nullptr) == 0.5F);
}

void bias_on_16_bytes() {
  use_gpu(0);
  const Context context;
  Sum sum({32, 16, 8192});
  CUdeviceptr zeros = 0;
  MUST(cuMemAlloc(&zeros, 256));
  MUST(cuMemsetD8(zeros, 0, 256));
  gemmtune_problem problem = sum.problem;
  problem.bias = GEMMTUNE_BIAS_PER_COLUMN;
  sum.operands.bias = reinterpret_cast<void*>(zeros + 16);
  char* report = nullptr;
  MUST(gemmtune_tune(context, &problem, &report));
  std::puts(report);
  gemmtune_string_free(report);
  MUST(gemmtune_gemm(context, &problem, &sum.operands, nullptr));
  EXPECT(sum.total(nullptr) == 1);
}

}  // namespace

int main(int count, char** arguments) {
  return play(count, arguments,
              {{"tour", tour}, {"padded_operands", padded_operands}, {"bias_on_16_bytes", bias_on_16_bytes}});
}
