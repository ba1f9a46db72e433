// From a finished sum to an element of D: scales, alpha and beta, bias and activation.
//
// With `config::transposed` the kernel computes the transpose of D. Rows and columns here are always the kernel's.
#pragma once

#include "common/types.cuh"

// The numbers of the C header.
enum Scale { no_scale, tensor_scale, vector_scale, block_1x128, block_128x128, block_1x16 };
enum Bias { no_bias, row_bias, column_bias };
enum Activation { no_activation, relu, gelu, gelu_tanh, silu };

constexpr int input_bytes = bytes_of(config::type_a), output_bytes = bytes_of(config::type_d);
constexpr int scale_block = 128;
// NVFP4's scales are not among these: they are part of its values.
__device__ constexpr bool is_block(int mode) { return mode == block_1x128 || mode == block_128x128; }
constexpr bool block_scaled = is_block(config::scale_a) || is_block(config::scale_b);
constexpr bool integer_inputs = config::type_a == i8 || config::type_a == u8;
constexpr bool integer_output = config::type_d == i32 || config::type_d == u32;

using Real = Choose<config::type_a == f64, double, float>;
// What products are added in. Integers wrap.
using Product = Choose<integer_inputs, unsigned, Real>;
// What the whole of K is added in.
using Sum = Choose<block_scaled, float, Product>;

template <class Value>
DEVICE Real as_real(Value value) {
  return value;
}
DEVICE float as_real(unsigned value) { return config::unsigned_sums ? float(value) : float(int(value)); }

// One operand's scale for `line`. A line past the edge reads the last one, which spares a branch.
template <int Mode>
DEVICE float scale_at(const Factors& scales, int batch, int line, int lines, int k = 0) {
  Offset index = batch * scales.batch_stride;
  line = min(line, lines - 1);
  if constexpr (Mode == vector_scale) index += line;
  if constexpr (is_block(Mode)) {
    index += (Mode == block_1x128 ? line : line / scale_block) * scales.line_stride + k / scale_block * scales.k_stride;
  }
  return in_global<float>(scales.address + index * 4);
}

// 1 unless the operand has block scales, which apply before the sum is finished.
template <int Mode>
DEVICE float block_scale_at(const Factors& scales, int batch, int line, int lines, int k) {
  if constexpr (is_block(Mode)) return scale_at<Mode>(scales, batch, line, lines, k);
  return 1;
}

DEVICE float times_sigmoid(float x, float argument) { return __fdividef(x, 1 + __expf(-argument)); }
DEVICE double times_sigmoid(double x, double argument) { return x / (1 + exp(-argument)); }

DEVICE Real activate(Real x) {
  if constexpr (config::activation == relu) return x < 0 ? 0 : x;
  if constexpr (config::activation == gelu) return Real(0.5) * x * (1 + erf(x * Real(0.70710678118654752)));
  if constexpr (config::activation == gelu_tanh) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative x.
    return times_sigmoid(x, x * (Real(1.5957691216057308) + Real(0.07135481627260025) * x * x));
  }
  if constexpr (config::activation == silu) return times_sigmoid(x, x);
  return x;
}

// A lane's first column and a constant. Kept apart, the constant becomes an immediate of each load and store.
struct Column {
  int first, step;

  DEVICE int whole() const { return first + step; }
  DEVICE Column operator+(int more) const { return {first, step + more}; }
};

class Epilogue {
 public:
  using Value = Choose<integer_output, unsigned, Real>;
  using Pair = Bits<2 * output_bytes>;

  DEVICE Epilogue(const Arguments& arguments, int batch) : arguments_(arguments), batch_(batch) {
    if constexpr (integer_output) {
      alpha_ = arguments.alpha_u32, beta_ = arguments.beta_u32;
    } else if constexpr (config::type_a == f64) {
      alpha_ = arguments.alpha, beta_ = arguments.beta;
    } else {
      alpha_ = arguments.alpha_f32, beta_ = arguments.beta_f32;
    }
    if constexpr (config::scale_a == tensor_scale) alpha_ *= scale_at<tensor_scale>(arguments.scale_a, batch, 0, 1);
    if constexpr (config::scale_b == tensor_scale) alpha_ *= scale_at<tensor_scale>(arguments.scale_b, batch, 0, 1);
    if constexpr (config::scale_a == block_1x16) {
      if (arguments.tensor_scale_a != 0) alpha_ *= in_global<float>(arguments.tensor_scale_a);
      if (arguments.tensor_scale_b != 0) alpha_ *= in_global<float>(arguments.tensor_scale_b);
    }
    if constexpr (config::scale_d != no_scale) output_scale_ = in_global<float>(arguments.scale_d);
  }

  DEVICE bool inside(int row, Column column) const { return (row < arguments_.m) & (column.whole() < arguments_.n); }

  // The elements at an even `column` and the next. Past the edge they are meaningless.
  DEVICE Pair finish_pair(Sum left, Sum right, int row, Column column) const {
    Vector<Stored<config::type_c>, 2> c{};
    if constexpr (config::reads_c && !config::transposed && config::vector_c >= 2 * c_bytes) {
      if (inside(row, column)) c = in_global<decltype(c)>(address<c_bytes>(arguments_.c, row, column));
    } else {
      c = {read_c(row, column), read_c(row, column + 1)};
    }
    return encode_pair<config::type_d>(finish(left, c.element[0], row, column),
                                       finish(right, c.element[1], row, column + 1));
  }

  DEVICE void store_pair(Pair pair, int row, Column column) const {
    if constexpr (!config::transposed && config::vector_d >= 2 * output_bytes) {
      store(pair, row, column);
    } else {
      const auto elements = reinterpret_cast<const Vector<Stored<config::type_d>, 2>&>(pair);
      store(elements.element[0], row, column);
      store(elements.element[1], row, column + 1);
    }
  }

  // Four neighbours from a `column` that is a multiple of four, of at most 4 bytes each.
  template <class Word>
  DEVICE void store_quad(Word left, Word right, int row, Column column) const {
    using Quad = Bits<2 * sizeof(Word)>;
    Quad quad;
    if constexpr (sizeof(Word) == 8) {
      quad = make_uint4(left, left >> 32, right, right >> 32);
    } else {
      quad = left | Quad{right} << 8 * sizeof(Word);
    }
    store(quad, row, column);
  }

  // A square of two rows from an even `row`, when the kernel's rows are neighbours in D.
  template <class Word>
  DEVICE void store_turned(Word upper, Word lower, int row, Column column) const {
    constexpr int bits = 8 * output_bytes;
    constexpr Word low = (Word{1} << bits) - 1;
    const Word turned[] = {Word((upper & low) | lower << bits), Word(upper >> bits | (lower & ~low))};
#pragma unroll
    for (int i = 0; i < 2; ++i) store(turned[i], row, column + i);
  }

  DEVICE void finish_and_store(Sum sum, int row, int at) const {
    const Column column{at, 0};
    store(encode<config::type_d>(finish(sum, read_c(row, column), row, column)), row, column);
  }

 private:
  static constexpr int c_bytes = bytes_of(config::type_c);

  template <int Bytes>
  DEVICE Address address(const Matrix& matrix, int row, Column column) const {
    const Offset within = config::transposed ? column.first * matrix.ld + row : row * matrix.ld + column.first;
    const Offset step = (config::transposed ? matrix.ld : 1) * (column.step * Bytes);
    return matrix.address + (batch_ * matrix.batch_stride + within) * Bytes + step;
  }

  DEVICE Stored<config::type_c> read_c(int row, Column column) const {
    if (!config::reads_c || !inside(row, column)) return 0;
    return in_global<Stored<config::type_c>>(address<c_bytes>(arguments_.c, row, column));
  }

  template <class Word>
  DEVICE void store(Word bits, int row, Column column) const {
    store_if(inside(row, column), address<output_bytes>(arguments_.d, row, column), bits);
  }

  DEVICE Value bias_at(int row, Column column) const {
    const int line = config::bias == row_bias ? min(row, arguments_.m - 1) : min(column.whole(), arguments_.n - 1);
    const Offset index = batch_ * arguments_.bias.batch_stride + line;
    using Element = Stored<config::type_bias>;
    return decode<config::type_bias>(in_global<Element>(arguments_.bias.address + index * sizeof(Element)));
  }

  DEVICE Value finish(Sum sum, Stored<config::type_c> c, int row, Column column) const {
    Value factor = alpha_;
    if constexpr (config::scale_a == vector_scale) {
      factor *= scale_at<vector_scale>(arguments_.scale_a, batch_, row, arguments_.m);
    }
    if constexpr (config::scale_b == vector_scale) {
      factor *= scale_at<vector_scale>(arguments_.scale_b, batch_, column.whole(), arguments_.n);
    }
    Value value = factor * (integer_output ? Value(sum) : Value(as_real(sum)));
    if constexpr (config::reads_c) value += beta_ * Value(decode<config::type_c>(c));
    if constexpr (config::bias != no_bias) value += bias_at(row, column);
    if constexpr (integer_output) {
      return config::activation == relu && config::type_d == i32 && int(value) < 0 ? 0 : value;
    } else {
      return activate(value) * output_scale_;
    }
  }

  const Arguments& arguments_;
  const int batch_;
  Value alpha_, beta_;
  Real output_scale_ = 1;
};
