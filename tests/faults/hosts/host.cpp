#include "host.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

namespace host {
namespace {

std::span<char*> numbers;

uint16_t half_of(int number) {
  constexpr std::array<uint16_t, 5> halves{0, 0x3c00, 0x4000, 0x4200, 0x4400};
  return halves.at(number);
}

void fill(CUdeviceptr address, int64_t elements, int number, CUstream stream) {
  MUST(cuMemsetD16Async(address, half_of(number), elements, stream));
}

}  // namespace

void give_up(const char* file, int line, const char* text) {
  std::fprintf(stderr, "%s\n%s:%d: failed: %s\nlast error: %s\n", situation.c_str(), file, line, text,
               gemmtune_last_error());
  _exit(1);
}

int play(int count, char** arguments, std::initializer_list<Scene> scenes) {
  EXPECT(count >= 2);
  numbers = {arguments + 2, arguments + count};
  const auto* scene = std::ranges::find(scenes, std::string_view(arguments[1]), &Scene::name);
  EXPECT(scene != scenes.end());
  scene->play();
  return 0;
}

int64_t argument(size_t position) { return position <= numbers.size() ? std::atoll(numbers[position - 1]) : 1; }

CUcontext use_gpu(int ordinal) {
  CUcontext context = nullptr;
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, ordinal));
  MUST(cuCtxSetCurrent(context));
  return context;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  MUST(cuCtxGetCurrent(&context));
  return context;
}

CUstreamCaptureMode capture_mode() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  MUST(cuThreadExchangeStreamCaptureMode(&mode));
  CUstreamCaptureMode restored = mode;
  MUST(cuThreadExchangeStreamCaptureMode(&restored));
  return mode;
}

CUstream make_stream(unsigned flags) {
  CUstream stream = nullptr;
  MUST(cuStreamCreate(&stream, flags));
  return stream;
}

int64_t held() {
  int64_t count = 0;
  for (const char* what : {"allocations", "modules", "streams", "events", "graphs"})
    count += gemmtune_emulator_count(what);
  return count;
}

bool error_has(std::string_view text) { return std::string_view(gemmtune_last_error()).find(text) != text.npos; }

CUgraphExec end_capture(CUstream stream) {
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  size_t nodes = 0;
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphGetNodes(graph, nullptr, &nodes));
  EXPECT(nodes > 0);
  MUST(cuGraphInstantiateWithFlags(&instance, graph, 0));
  MUST(cuGraphDestroy(graph));
  return instance;
}

CUgraphExec capture(CUstream stream, const std::function<void()>& enqueue) {
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  enqueue();
  return end_capture(stream);
}

std::string fresh_db() {
  const char* parent = std::getenv("GEMMTUNE_DB");
  EXPECT(parent != nullptr);
  std::string folder = std::string(parent) + "/XXXXXX";
  EXPECT(mkdtemp(folder.data()) != nullptr);
  MUST(symlink("../kernels", (folder + "/kernels").c_str()));
  return folder;
}

Context::Context(const std::string& db, gemmtune_options options) {
  options.db = db.c_str();
  options.effort = GEMMTUNE_EFFORT_QUICK;
  MUST(gemmtune_context_create(&options, &handle_));
}

gemmtune_stats Context::stats() const {
  gemmtune_stats stats = GEMMTUNE_STATS_INIT;
  MUST(gemmtune_context_stats(handle_, &stats));
  return stats;
}

gemmtune_problem problem_of(Shape shape) {
  gemmtune_problem problem = GEMMTUNE_PROBLEM_INIT;
  problem.order = GEMMTUNE_ORDER_ROW_MAJOR;
  problem.layout = GEMMTUNE_LAYOUT_NT;
  problem.m = shape.m, problem.n = shape.n, problem.k = shape.k;
  problem.type_a = GEMMTUNE_TYPE_F16;
  problem.type_d = GEMMTUNE_TYPE_F32;
  problem.beta = 1;
  return problem;
}

Sum::Sum(Shape shape, int addend) : problem(problem_of(shape)) {
  MUST(cuMemAlloc(&a_, 2 * problem.m * problem.k));
  MUST(cuMemAlloc(&b_, 2 * problem.n * problem.k));
  MUST(cuMemAlloc(&d_, 4 * problem.m * problem.n));
  set_addend(addend, nullptr);
  fill(b_, problem.n * problem.k, 1, nullptr);
  fill(d_, 2 * problem.m * problem.n, 0, nullptr);
  MUST(cuStreamSynchronize(nullptr));
  operands.a = reinterpret_cast<void*>(a_);
  operands.b = reinterpret_cast<void*>(b_);
  operands.d = reinterpret_cast<void*>(d_);
}

Sum::~Sum() {
  for (const CUdeviceptr address : {a_, b_, d_}) MUST(cuMemFree(address));
}

void Sum::set_addend(int addend, CUstream stream) const { fill(a_, problem.m * problem.k, addend, stream); }

gemmtune_status Sum::add(gemmtune_context* context, CUstream stream) const {
  return gemmtune_gemm(context, &problem, &operands, stream);
}

gemmtune_status Sum::add(const Plan& plan, CUstream stream) const {
  return gemmtune_plan_run(plan.get(), &operands, stream);
}

float Sum::total(CUstream stream) const {
  std::vector<float> d(problem.m * problem.n);
  MUST(cuMemcpyDtoHAsync(d.data(), d_, sizeof(float) * d.size(), stream));
  MUST(cuStreamSynchronize(stream));
  return std::ranges::count(d, d[0]) == std::ssize(d) ? d[0] / static_cast<float>(problem.k) : -1;
}

Plan make_plan(gemmtune_context* context, Shape shape, const char* variant) {
  const gemmtune_problem problem = problem_of(shape);
  gemmtune_plan* plan = nullptr;
  MUST(variant != nullptr ? gemmtune_plan_create_variant(context, &problem, variant, &plan)
                          : gemmtune_plan_create(context, &problem, &plan));
  return Plan(plan);
}

int64_t workspace_bytes(const Plan& plan) {
  int64_t bytes = 0;
  MUST(gemmtune_plan_workspace_bytes(plan.get(), &bytes));
  return bytes;
}

}  // namespace host
