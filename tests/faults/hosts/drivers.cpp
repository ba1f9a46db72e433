// What differs from one driver to the next.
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

}  // namespace

int main(int count, char** arguments) {
  return play(count, arguments, {{"tour", tour}, {"padded_operands", padded_operands}});
}
