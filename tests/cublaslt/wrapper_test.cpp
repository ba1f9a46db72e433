// The wrapper's handles and plans, on the stand-in and the emulator.
#include <future>
#include <numeric>
#include <thread>

#include "gpu/cublaslt.hpp"
#include "gpu/probe.hpp"
#include "gpu/resources.hpp"
#include "support/catch.hpp"
#include "support/emulated_gpu.hpp"
#include "support/skip.hpp"

namespace gemmtune::gpu {
namespace {

// Null if it was not built.
void* stand_in() {
  const std::string path = own_folder() + "/libtest_cublaslt.so";
  emulator();
  setenv("GEMMTUNE_CUBLASLT_LIBRARY", path.c_str(), 1);
  setenv("TEST_CUBLASLT_STEPS", "0", 1);
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) report_skip("the stand-in for cuBLASLt was not built");
  return library;
}

int64_t count(const std::string& what) {
  return reinterpret_cast<int64_t (*)()>(dlsym(stand_in(), ("test_cublaslt_" + what).c_str()))();
}

std::unique_ptr<CublasLt> opened(int ordinal) {
  const ContextScope scope(primary_context(ordinal));
  std::string why_not;
  std::unique_ptr<CublasLt> library = CublasLt::open(probe(ordinal), why_not);
  INFO(why_not);
  REQUIRE(library != nullptr);
  return library;
}

}  // namespace

TEST_CASE("each CUDA context has one cuBLASLt handle, which is kept") {
  if (stand_in() == nullptr) return;
  for (const int ordinal : {0, 1, 0, 1}) opened(ordinal);
  CHECK(count("handles") == 2);
}

TEST_CASE("a plan follows each call's strides, and makes no descriptor for it") {
  if (stand_in() == nullptr) return;
  const ContextScope scope(primary_context(0));
  constexpr int64_t size = 4, batch = 2, room = 256;
  Problem problem = make_problem(size, size, size, Type::f32);
  problem.batch = batch;
  problem = normalised(problem);
  std::vector<float> values(room), product(room);
  std::iota(values.begin(), values.end(), 0.0F);
  const Buffer input = allocate(room * sizeof(float)), output = allocate(room * sizeof(float));
  driver().memcpy_htod_async(input.get(), values.data(), room * sizeof(float), nullptr);
  Call call = make_call(problem);
  call.a.address = call.b.address = input.get();
  call.d.address = output.get();

  const int64_t alive = count("descriptors_alive");
  const std::unique_ptr<CublasLt> library = opened(0);
  CublasLtPlan plan = library->plan(problem, library->offers(problem, call).at(0).variant);
  const int64_t made = count("descriptors_made");
  for (const int64_t ld : {8, 4, 12}) {
    call.a.ld = ld, call.b.ld = ld + 4, call.d.ld = ld + 8;
    call.a.batch_stride = size * call.a.ld, call.d.batch_stride = size * call.d.ld;
    call.b.batch_stride = ld == 4 ? 0 : size * call.b.ld;
    REQUIRE(plan.try_run(call, nullptr));
    driver().memcpy_dtoh_async(product.data(), output.get(), room * sizeof(float), nullptr);
    wait(nullptr, 10);
    for (int64_t index = 0; index < batch * size * size; ++index) {
      const int64_t matrix = index / size / size, row = index / size % size, column = index % size;
      const auto line = [&](const Matrix& operand, int64_t at) {
        return matrix * operand.batch_stride + at * operand.ld;
      };
      const float *a = &values[line(call.a, row)], *b = &values[line(call.b, column)];
      CHECK(product[line(call.d, row) + column] == std::inner_product(a, a + size, b, 0.0F));
    }
  }
  CHECK(count("descriptors_made") == made);
  plan = {};
  CHECK(count("descriptors_alive") == alive);
}

TEST_CASE("a call does not wait for another thread whose stream is blocked") {
  if (stand_in() == nullptr) return;
  const ContextScope scope(primary_context(0));
  const Problem problem = make_problem(4, 4, 4, Type::f32);
  const Buffer input = allocate(64), outputs[] = {allocate(64), allocate(64)};
  const Stream streams[] = {make_stream(), make_stream()};
  Call call = make_call(problem);
  call.a.address = call.b.address = input.get();
  const std::unique_ptr<CublasLt> library = opened(0);
  const CublasLtPlan plan = library->plan(problem, library->offers(problem, call).at(0).variant);
  const auto start = [&](int index) {
    call.d.address = outputs[index].get();
    return std::async(std::launch::async, [&plan, call, stream = streams[index].get()] {
      const ContextScope current(primary_context(0));
      return plan.try_run(call, stream);
    });
  };

  std::promise<void> release;
  const auto linger = [](void* promise) { static_cast<std::promise<void>*>(promise)->get_future().wait(); };
  emulator_symbol<CUresult(CUstream, CUhostFn, void*)>("cuLaunchHostFunc")(streams[0].get(), linger, &release);
  const int64_t calls = count("calls");
  std::future<bool> blocked = start(0);
  while (count("calls") == calls) std::this_thread::yield();
  std::future<bool> free = start(1);
  CHECK(free.wait_for(std::chrono::seconds(60)) == std::future_status::ready);
  CHECK(blocked.wait_for(std::chrono::seconds(0)) == std::future_status::timeout);
  release.set_value();
  CHECK(free.get());
  CHECK(blocked.get());
}

}  // namespace gemmtune::gpu
