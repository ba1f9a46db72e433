#include "model/problem.hpp"

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"

namespace gemmtune {
namespace {

// Stated for every refusal of a combination of types.
constexpr std::string_view supported_types =
    "Supported, as inputs (compute) -> output: f64 (f64) -> f64; f32 (f32, tf32x3, tf32, bf16, f16) -> f32; "
    "f16 or bf16 (f32, f16, bf16) -> f16, bf16, f32; any mix of i8 and u8 (i32, i8; u32 and u8 if both are u8) -> "
    "i32, u32, i8, u8, f16, bf16, f32; any mix of e4m3 and e5m2 (f32) -> f16, bf16, f32, e4m3, e5m2; nvfp4 (f32) -> "
    "f16, bf16, f32";

constexpr double max_output_bytes = 0x1p48, max_input_bytes = 0x1p54;

template <class Value>
bool among(Value value, std::initializer_list<Value> choices) {
  return std::find(choices.begin(), choices.end(), value) != choices.end();
}

bool is_wide_float(Type type) { return is_half(type) || type == Type::f32; }

bool inputs_mix(Type a, Type b) {
  if (is_fp8(a)) return is_fp8(b);
  if (is_int8(a)) return is_int8(b);
  return a == b && (a == Type::f64 || a == Type::nvfp4 || is_wide_float(a));
}

bool compute_fits(const Problem& problem) {
  using enum Compute;
  if (problem.a == Type::f64) return problem.compute == f64;
  if (problem.a == Type::f32) return among(problem.compute, {f32, tf32x3, tf32, bf16, f16});
  if (is_half(problem.a)) return among(problem.compute, {f32, f16, bf16});
  if (is_fp8(problem.a) || problem.a == Type::nvfp4) return problem.compute == f32;
  const bool is_unsigned = problem.a == Type::u8 && problem.b == Type::u8;
  return among(problem.compute, {i32, i8}) || (is_unsigned && among(problem.compute, {u32, u8}));
}

bool output_fits(Type input, Type output) {
  if (input == Type::f64 || input == Type::f32) return output == input;
  if (is_fp8(input) && is_fp8(output)) return true;
  if (is_int8(input) && (is_int8(output) || is_int32(output))) return true;
  return is_wide_float(output);
}

// C and the bias are added in the arithmetic that D's type implies.
void check_addend(std::string_view argument, Type type, const Problem& problem) {
  const bool exact = problem.d == Type::f64 || is_int32(problem.d);
  if (type == problem.d || (!exact && is_wide_float(type))) return;
  fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "{} is {}, but must be {}{} when D is {}", argument, name(type), name(problem.d),
       exact ? "" : " or any of f16, bf16 and f32", name(problem.d));
}

void check_types(const Problem& problem) {
  if (!inputs_mix(problem.a, problem.b) || !compute_fits(problem) || !output_fits(problem.a, problem.d)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "A is {}, B is {}, compute is {} and D is {}, which do not go together. {}",
         name(problem.a), name(problem.b), name(problem.compute), name(problem.d), supported_types);
  }
  if (problem.reads_c) check_addend("the type of C", problem.c, problem);
  if (problem.bias != Bias::none) check_addend("the type of the bias", problem.bias_type, problem);
}

void check_epilogue(const Problem& problem) {
  for (const auto& [argument, scale] : {std::pair{"scale_a", problem.scale_a}, {"scale_b", problem.scale_b}}) {
    if (scale != Scale::none && (scale == Scale::block_1x16) != (problem.a == Type::nvfp4)) {
      fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "{} is {} with {} inputs, but block_1x16 scales and nvfp4 go only together",
           argument, name(scale), name(problem.a));
    }
    if (scale != Scale::none && (bytes(problem.a) != 1 || is_int32(problem.d))) {
      fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
           "{} is {} with {} inputs and {} output, but scales need e4m3, e5m2, i8 or u8 inputs and an output other "
           "than i32 or u32",
           argument, name(scale), name(problem.a), name(problem.d));
    }
  }
  if (problem.scale_d != Scale::none && (problem.scale_d != Scale::tensor || bytes(problem.d) != 1)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "scale_d is {} with {} output, but must be none, or tensor with an e4m3, e5m2, i8 or u8 output",
         name(problem.scale_d), name(problem.d));
  }
  if (is_int32(problem.d) && !among(problem.activation, {Activation::none, Activation::relu})) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "activation is {}, but must be none or relu when D is {}",
         name(problem.activation), name(problem.d));
  }
}

void check_nvfp4(const Problem& problem) {
  if (!is_native(problem.layout)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "the layout is {} in row-major order ({} in column-major), but nvfp4 exists only contiguous along K, which is "
         "nt (tn). gemmtune_nvfp4_pack, or gemmtune.pack_nvfp4 in Python, makes that from either storage order",
         name(problem.layout), name(in_other_order(problem.layout)));
  }
  if (problem.k % 16 != 0)
    invalid("k is {}, but must be a multiple of 16, the values that share an nvfp4 scale", problem.k);
}

void check_sizes(const Problem& problem) {
  for (const auto& [argument, size] :
       {std::pair{"m", problem.m}, {"n", problem.n}, {"k", problem.k}, {"batch", problem.batch}}) {
    if (size < 0 || size > max_size) invalid("{} is {}, but must be from 0 to {}", argument, size, max_size);
  }
  if (double(problem.m) * double(problem.n) * double(problem.batch) * bytes(problem.d) > max_output_bytes) {
    invalid("m, n and batch are {}, {} and {}, but D must be smaller than 2^48 bytes", problem.m, problem.n,
            problem.batch);
  }
  // A batch may repeat one matrix, but scratch operands and repacked ones hold every copy.
  if (double(std::max(problem.m, problem.n)) * double(problem.k) * double(problem.batch) * bytes(problem.a) >=
      max_input_bytes) {
    invalid(
        "m, n, k and batch are {}, {}, {} and {}, but A and B must each be smaller than 2^54 bytes, repeats included",
        problem.m, problem.n, problem.k, problem.batch);
  }
  if (problem.workspace_bytes < 0) invalid("workspace_bytes is {}, but must not be negative", problem.workspace_bytes);
}

void check_alignment(std::string_view argument, int& alignment, Type type) {
  if (alignment < bytes(type) || !std::has_single_bit(static_cast<unsigned>(alignment))) {
    invalid("{} is {}, but must be a power of two and at least the {} bytes of one {}", argument, alignment,
            bytes(type), name(type));
  }
  alignment = std::min(alignment, max_alignment);
}

// A single row has no stride to misalign it.
int unpadded_alignment(Extent extent, int64_t batch, Type type) {
  const int64_t row_bytes = extent.rows > 1 || batch > 1 ? extent.columns * bytes(type) : 0;
  return 1 << std::countr_zero(static_cast<uint64_t>(row_bytes | max_alignment));
}

}  // namespace

Extent stored_a(const Problem& problem) {
  const int64_t k = problem.k / values_per_element(problem.a);
  return a_is_k_major(problem.layout) ? Extent{problem.m, k} : Extent{k, problem.m};
}

Extent stored_b(const Problem& problem) {
  const int64_t k = problem.k / values_per_element(problem.b);
  return b_is_k_major(problem.layout) ? Extent{problem.n, k} : Extent{k, problem.n};
}

Type default_output(Type input) {
  if (is_fp8(input) || input == Type::nvfp4) return Type::bf16;
  return is_int8(input) ? Type::i32 : input;
}

Compute default_compute(Type input) {
  if (input == Type::f64) return Compute::f64;
  return is_int8(input) ? Compute::i32 : Compute::f32;
}

Type default_bias_type(Type output) { return bytes(output) == 1 ? Type::f32 : output; }

Problem make_problem(int64_t m, int64_t n, int64_t k, Type input, Layout layout) {
  const Type output = default_output(input);
  const Scale scale = input == Type::nvfp4 ? Scale::block_1x16 : Scale::none;
  return unpadded({.m = m,
                   .n = n,
                   .k = k,
                   .layout = layout,
                   .a = input,
                   .b = input,
                   .c = output,
                   .d = output,
                   .compute = default_compute(input),
                   .scale_a = scale,
                   .scale_b = scale,
                   .bias_type = default_bias_type(output)});
}

Problem unpadded(Problem problem) {
  check_sizes(problem);
  problem.align_a = unpadded_alignment(stored_a(problem), problem.batch, problem.a);
  problem.align_b = unpadded_alignment(stored_b(problem), problem.batch, problem.b);
  problem.align_d = unpadded_alignment({problem.m, problem.n}, problem.batch, problem.d);
  problem.align_c =
      problem.reads_c ? unpadded_alignment({problem.m, problem.n}, problem.batch, problem.c) : max_alignment;
  return problem;
}

Problem in_other_order(Problem problem) {
  std::swap(problem.m, problem.n);
  std::swap(problem.a, problem.b);
  std::swap(problem.align_a, problem.align_b);
  std::swap(problem.scale_a, problem.scale_b);
  problem.layout = in_other_order(problem.layout);
  problem.bias = in_other_order(problem.bias);
  return problem;
}

Problem normalised(Problem problem) {
  check_sizes(problem);
  check_types(problem);
  check_epilogue(problem);
  if (problem.a == Type::nvfp4) {
    check_nvfp4(problem);
    problem.scale_a = problem.scale_b = Scale::block_1x16;
  }
  if (!problem.reads_c) {
    problem.c = problem.d;
    problem.align_c = max_alignment;
  }
  if (problem.bias == Bias::none) problem.bias_type = default_bias_type(problem.d);
  if (!is_fp8(problem.a)) problem.fast_accumulation = false;
  if (problem.k == 0) {
    problem.align_a = problem.align_b = max_alignment;
    problem.scale_a = problem.scale_b = Scale::none;
  }
  check_alignment("align_a", problem.align_a, problem.a);
  check_alignment("align_b", problem.align_b, problem.b);
  check_alignment("align_c", problem.align_c, problem.c);
  check_alignment("align_d", problem.align_d, problem.d);
  return problem;
}

double flops(const Problem& problem) {
  return 2 * double(problem.m) * double(problem.n) * double(problem.k) * double(problem.batch);
}

double compulsory_bytes(const Problem& problem) {
  const int64_t line_bytes = bytes_of(problem.k, problem.a) + (problem.a == Type::nvfp4 ? problem.k / 16 : 0);
  const double inputs = double(problem.m + problem.n) * double(line_bytes);
  const int output_bytes = bytes(problem.d) + (problem.reads_c ? bytes(problem.c) : 0);
  return (inputs + double(problem.m) * double(problem.n) * output_bytes) * double(problem.batch);
}

std::string describe(const Problem& problem) {
  std::string text = format("{}x{}x{} {}", problem.m, problem.n, problem.k, name(problem.a));
  if (problem.b != problem.a) text += format("*{}", name(problem.b));
  if (problem.d != default_output(problem.a)) text += format("->{}", name(problem.d));
  text += format(" {}", name(problem.layout));
  const auto mention = [&text](std::string_view field, bool unusual, const auto& value) {
    if (unusual) text += format(" {}={}", field, value);
  };
  const Problem tight = unpadded(problem);
  mention("batch", problem.batch != 1, problem.batch);
  mention("compute", problem.compute != default_compute(problem.a), name(problem.compute));
  if (problem.fast_accumulation) text += " fast_accumulation";
  mention("c", problem.reads_c, name(problem.c));
  mention("scale_a", problem.scale_a != Scale::none && problem.a != Type::nvfp4, name(problem.scale_a));
  mention("scale_b", problem.scale_b != Scale::none && problem.a != Type::nvfp4, name(problem.scale_b));
  mention("scale_d", problem.scale_d != Scale::none, name(problem.scale_d));
  mention("bias", problem.bias != Bias::none, name(problem.bias));
  mention("bias_type", problem.bias_type != default_bias_type(problem.d) && problem.bias != Bias::none,
          name(problem.bias_type));
  mention("activation", problem.activation != Activation::none, name(problem.activation));
  mention("align_a", problem.align_a != tight.align_a, problem.align_a);
  mention("align_b", problem.align_b != tight.align_b, problem.align_b);
  mention("align_c", problem.align_c != tight.align_c, problem.align_c);
  mention("align_d", problem.align_d != tight.align_d, problem.align_d);
  mention("workspace_bytes", problem.workspace_bytes != default_workspace_bytes, problem.workspace_bytes);
  mention("cublaslt", !problem.cublaslt, "off");
  return text;
}

}  // namespace gemmtune
