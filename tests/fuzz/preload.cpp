// The preload library on any arguments, handle and descriptors. A call is either forwarded or offered to gemmtune, and
// an offer must address the same elements as the call. The offers are kept here, in place of the library's session.
#include <optional>
#include <utility>

#include "fuzz/stand_in_cublas.hpp"
#include "fuzz/target.hpp"
#include "gemmtune/gemmtune.h"
#include "preload/session.hpp"

namespace gemmtune::preload {
namespace {

std::optional<gemmtune_problem> offered;

gemmtune_context* predicting_context() {
  gemmtune_options options = GEMMTUNE_OPTIONS_INIT;
  options.db = "/nonexistent";
  options.device = "h100-sxm";
  gemmtune_context* context = nullptr;
  fuzz::require(gemmtune_context_create(&options, &context) == GEMMTUNE_OK, "a card of the registry has a context");
  return context;
}

}  // namespace

const Session& session() {
  static constexpr Session usual;
  return usual;
}

Outcome offer(const gemmtune_problem& problem, const gemmtune_operands& operands, void* stream) {
  static gemmtune_context* const context = predicting_context();
  fuzz::accepted(gemmtune_gemm(context, &problem, &operands, stream));
  offered = problem;
  return Outcome::taken;
}

void count(Outcome /*outcome*/) {}
bool is_known_release(void* /*scope*/, const char* /*get_property*/) { return true; }

}  // namespace gemmtune::preload

namespace gemmtune::fuzz {
namespace {

using preload::DataType;
using preload::Operation;
using Allowed = preload::Compute;

void* on_device(uintptr_t number) { return reinterpret_cast<void*>(number << 40); }

// alpha or beta, in memory of exactly its size. One that is on the device cannot be read.
class Scalar {
 public:
  Scalar(std::string_view& input, Allowed compute, DataType type_d, bool on_host) : on_host_(on_host) {
    const int real_bytes = compute == Allowed::f16 ? 2 : compute == Allowed::f64 ? 8 : 4;
    bytes_.resize(type_d == DataType::c64 || type_d == DataType::c128 ? 2 * real_bytes : real_bytes);
    for (char& byte : bytes_) byte = take<char>(input);
  }

  const void* get() const { return on_host_ ? bytes_.data() : on_device(9); }

 private:
  std::vector<char> bytes_;
  bool on_host_;
};

// The steps from one row of a matrix to the next, and from one column to the next.
using Steps = std::pair<int64_t, int64_t>;

Steps steps(bool row_major, bool transposed, int64_t ld) {
  return row_major != transposed ? Steps{ld, 1} : Steps{1, ld};
}

// Returns what the call offered, if it did.
std::optional<gemmtune_problem> offer_of(preload::Status status, Allowed compute, Steps a, Steps b, Steps d) {
  const std::optional<gemmtune_problem> problem = std::exchange(preload::offered, std::nullopt);
  require(status == preload::Status::success && take_forwarded_calls() == (problem ? 0 : 1), "a call runs once");
  if (!problem) return std::nullopt;
  require(problem->m > 0 && problem->n > 0 && problem->k > 0 && problem->batch > 0, "cuBLAS gets the empty calls");
  require(problem->lda > 0 && problem->ldb > 0 && problem->ldd > 0, "no leading dimension is left to a default");
  const bool row_major = problem->order == GEMMTUNE_ORDER_ROW_MAJOR, both = problem->layout == GEMMTUNE_LAYOUT_TT;
  require(a == steps(row_major, both || problem->layout == GEMMTUNE_LAYOUT_TN, problem->lda) &&
              b == steps(row_major, both || problem->layout == GEMMTUNE_LAYOUT_NT, problem->ldb) &&
              d == steps(row_major, false, problem->ldd),
          "the offer addresses the call's elements");
  require((compute != Allowed::f32 || problem->compute == GEMMTUNE_COMPUTE_F32) &&
              (compute != Allowed::f64 || problem->compute == GEMMTUNE_COMPUTE_F64),
          "the offer is as precise as the call");
  return problem;
}

constexpr std::pair<DataType, Allowed> sample_numerics[] = {
    {DataType::f32, Allowed::f32}, {DataType::f32, Allowed::fast_tf32}, {DataType::bf16, Allowed::f32},
    {DataType::f16, Allowed::f16}, {DataType::f64, Allowed::f64},       {DataType::c64, Allowed::f32}};
constexpr const char* sample_scalars = "0123456@98765432";

struct Gemm {
  Handle handle;
  Operation trans_a, trans_b;
  DataType type_a, type_b, type_c;
  Allowed compute;
  int algo;
  int64_t m, n, k, lda, ldb, ldc, stride_a, stride_b, stride_c, batch;
};

bool run_cublas(std::string_view input) {
  auto call = take<Gemm>(input);
  const bool on_host = call.handle.pointer_mode == 0;
  const Scalar alpha(input, call.compute, call.type_c, on_host), beta(input, call.compute, call.type_c, on_host);
  const preload::Status status = preload::cublasGemmStridedBatchedEx_64(
      &call.handle, call.trans_a, call.trans_b, call.m, call.n, call.k, alpha.get(), on_device(1), call.type_a,
      call.lda, call.stride_a, on_device(2), call.type_b, call.ldb, call.stride_b, beta.get(), on_device(3),
      call.type_c, call.ldc, call.stride_c, call.batch, call.compute, call.algo);
  const auto problem =
      offer_of(status, call.compute, steps(false, call.trans_a != Operation::plain, call.lda),
               steps(false, call.trans_b != Operation::plain, call.ldb), steps(false, false, call.ldc));
  if (!problem) return false;
  require(problem->m == call.m && problem->n == call.n && problem->k == call.k && problem->batch == call.batch,
          "the offer has the call's sizes");
  require(call.batch == 1 || (problem->stride_a == call.stride_a && problem->stride_b == call.stride_b &&
                              problem->stride_d == call.stride_c),
          "the offer has the call's strides");
  return true;
}

std::vector<std::string> cublas_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [type, compute] : sample_numerics) {
    Gemm call{.trans_a = Operation::transposed, .type_a = type, .type_b = type, .type_c = type, .compute = compute};
    call.m = 24, call.n = 40, call.k = 56, call.lda = 64, call.ldb = 56, call.ldc = 32;
    call.batch = 2, call.stride_a = call.stride_c = 4096;
    seeds.push_back(bytes_from(call) + sample_scalars);
  }
  return seeds;
}

struct Matmul {
  MatmulDescriptor descriptor;
  LayoutDescriptor a, b, c, d;
};

// Attributes of 32 bits are the low halves of their values.
template <class Value>
Value narrowed(int64_t value) {
  return static_cast<Value>(static_cast<int32_t>(value));
}

Steps steps(const LayoutDescriptor& layout, int64_t operation) {
  using enum preload::LayoutAttribute;
  return steps(narrowed<preload::Order>(layout[order]) == preload::Order::row,
               narrowed<Operation>(operation) != Operation::plain, layout[ld]);
}

bool run_cublaslt(std::string_view input) {
  using Of = preload::LayoutAttribute;
  using enum preload::MatmulAttribute;
  auto call = take<Matmul>(input);
  const auto allowed = narrowed<Allowed>(call.descriptor[compute]);
  const auto type_d = narrowed<DataType>(call.d[Of::type]);
  const bool on_host = narrowed<int>(call.descriptor[pointer_mode]) == 0;
  const Scalar alpha(input, allowed, type_d, on_host), beta(input, allowed, type_d, on_host);
  const preload::Status status =
      preload::cublasLtMatmul(&call, &call.descriptor, alpha.get(), on_device(1), &call.a, on_device(2), &call.b,
                              beta.get(), on_device(3), &call.c, on_device(4), &call.d, nullptr, nullptr, 0, nullptr);
  const auto problem = offer_of(status, allowed, steps(call.a, call.descriptor[trans_a]),
                                steps(call.b, call.descriptor[trans_b]), steps(call.d, 0));
  if (!problem) return false;
  require(problem->m == call.d[Of::rows] && problem->n == call.d[Of::columns] &&
              std::minmax(problem->m, problem->k) == std::minmax(call.a[Of::rows], call.a[Of::columns]) &&
              std::minmax(problem->n, problem->k) == std::minmax(call.b[Of::rows], call.b[Of::columns]),
          "the offer has the call's sizes");
  require(call.descriptor.values.back() == 0, "cuBLAS gets a call that sets an unknown attribute");
  return true;
}

Matmul sample_matmul(DataType input, DataType output, Allowed allowed, DataType scalar) {
  using enum preload::MatmulAttribute;
  const auto layout = [](DataType type, int64_t rows, int64_t columns) {
    return LayoutDescriptor{{static_cast<int64_t>(type), 0, rows, columns, rows, 1}};
  };
  Matmul call{{}, layout(input, 512, 32), layout(input, 512, 48), layout(output, 32, 48), layout(output, 32, 48)};
  call.descriptor[compute] = static_cast<int64_t>(allowed);
  call.descriptor[scale_type] = static_cast<int64_t>(scalar);
  call.descriptor[trans_a] = static_cast<int64_t>(Operation::transposed);
  call.descriptor[epilogue] = preload::no_epilogue;
  call.descriptor[bias_type] = -1;
  return call;
}

std::vector<std::string> cublaslt_seeds() {
  using enum preload::MatmulAttribute;
  std::vector<std::string> seeds;
  for (const auto& [type, allowed] : sample_numerics) {
    const DataType scalar = type == DataType::bf16 ? DataType::f32 : type;
    seeds.push_back(bytes_from(sample_matmul(type, type, allowed, scalar)) + sample_scalars);
  }
  Matmul scaled = sample_matmul(DataType::e4m3, DataType::bf16, Allowed::f32, DataType::f32);
  scaled.descriptor[epilogue] = preload::bias_epilogue | preload::gelu_epilogue;
  scaled.descriptor[bias] = 5 << 24, scaled.descriptor[scale_a] = 6 << 24, scaled.descriptor[scale_b] = 7 << 24;
  scaled.descriptor[scale_a_mode] = static_cast<int64_t>(preload::ScaleMode::block_1x128);
  scaled.descriptor[scale_b_mode] = static_cast<int64_t>(preload::ScaleMode::block_128x128);
  seeds.push_back(bytes_from(scaled) + sample_scalars);
  return seeds;
}

}  // namespace

const Target cublas{"cublas", run_cublas, cublas_seeds};
const Target cublaslt{"cublaslt", run_cublaslt, cublaslt_seeds};

}  // namespace gemmtune::fuzz
