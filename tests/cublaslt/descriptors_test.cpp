// NVIDIA's own library builds descriptors without a GPU, and refuses an attribute of the wrong size or value.
#include <dlfcn.h>

#include "gpu/cublaslt_descriptors.hpp"
#include "support/catch.hpp"
#include "support/skip.hpp"

namespace gemmtune::gpu {
namespace {

Problem with(Type type, const auto& change) {
  Problem problem = make_problem(64, 128, 512, type);
  change(problem);
  return normalised(problem);
}

Problem plain(Type type) { return make_problem(64, 128, 512, type); }

Call addressed(const Problem& problem) {
  Call call = lt::with_own_scale_strides(problem, make_call(problem));
  call.bias.address = call.a.scales.address = call.b.scales.address = call.scale_d.address = 4096;
  return call;
}

}  // namespace

TEST_CASE("NVIDIA's cuBLASLt takes the descriptors of every kind of problem") {
  void* library = dlopen("libcublasLt.so.13", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    report_skip("there is no libcublasLt.so.13");
    return;
  }
  lt::Functions functions;
  REQUIRE(lt::resolve(library, functions) == nullptr);
  const Problem problem = GENERATE(
      plain(Type::f64), plain(Type::f32), plain(Type::bf16), plain(Type::i8), plain(Type::e4m3),
      with(Type::f32, [](Problem& p) { p.compute = Compute::tf32; }),
      with(Type::f16, [](Problem& p) { p.compute = Compute::f16; }),
      with(Type::bf16,
           [](Problem& p) { p.batch = 3, p.bias = Bias::per_column, p.activation = Activation::gelu_tanh; }),
      with(Type::e4m3, [](Problem& p) { p.fast_accumulation = true, p.bias = Bias::per_column; }),
      with(Type::e4m3, [](Problem& p) { p.d.type = Type::e4m3, p.a.scale = p.b.scale = p.scale_d = Scale::tensor; }),
      with(Type::e4m3, [](Problem& p) { p.a.scale = p.b.scale = Scale::vector; }),
      with(Type::e4m3, [](Problem& p) { p.a.scale = Scale::block_1x128, p.b.scale = Scale::block_128x128; }));
  INFO(describe(problem));
  REQUIRE(lt::expressible(problem));
  REQUIRE(lt::expressible(problem, addressed(problem)));
  Call call = addressed(problem);
  lt::Descriptors descriptors(functions, problem, call);
  CHECK(descriptors.status() == lt::Status::success);
  for (Matrix* matrix : std::initializer_list<Matrix*>{&call.a, &call.b, &call.d})
    matrix->ld *= 2, matrix->batch_stride *= 2;
  descriptors.rebind(call);
  CHECK(descriptors.status() == lt::Status::success);
}

TEST_CASE("what cuBLASLt would compute differently is never offered to it") {
  const Problem problem =
      GENERATE(plain(Type::u8), plain(Type::e5m2), with(Type::bf16, [](Problem& p) { p.bias = Bias::per_row; }),
               with(Type::bf16, [](Problem& p) { p.activation = Activation::gelu; }),
               with(Type::bf16, [](Problem& p) { p.activation = Activation::silu; }),
               with(Type::bf16, [](Problem& p) { p.bias = Bias::per_column, p.bias_type = Type::f32; }),
               with(Type::bf16, [](Problem& p) { p.reads_c = true, p.c.type = Type::f32; }),
               with(Type::i8, [](Problem& p) { p.d.type = Type::f32, p.a.scale = Scale::tensor; }),
               with(Type::e4m3, [](Problem& p) { p.a.scale = Scale::vector; }));
  INFO(describe(problem));
  CHECK_FALSE(lt::expressible(problem));
}

TEST_CASE("a call that cuBLASLt would misread is declined") {
  const auto takes = [](const Problem& problem, const auto& change) {
    Call call = addressed(problem);
    change(call);
    return lt::expressible(problem, call);
  };
  const Problem biased = with(Type::bf16, [](Problem& p) { p.bias = Bias::per_column; });
  CHECK_FALSE(takes(biased, [](Call& call) { call.bias.address += 2; }));
  const Problem half = with(Type::f16, [](Problem& p) { p.compute = Compute::f16; });
  CHECK(takes(half, [](Call& call) { call.alpha = -0.375; }));
  CHECK_FALSE(takes(half, [](Call& call) { call.alpha = 0.1; }));
  CHECK_FALSE(takes(half, [](Call& call) { call.alpha = 65536; }));
  const Problem blocks = with(Type::e4m3, [](Problem& p) { p.a.scale = p.b.scale = Scale::block_1x128; });
  CHECK_FALSE(takes(blocks, [&](Call& call) { call.a.scales = make_call(blocks).a.scales; }));
}

}  // namespace gemmtune::gpu
