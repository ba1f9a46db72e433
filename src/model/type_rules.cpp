#include "model/type_rules.hpp"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"

namespace gemmtune {
namespace {

template <class Value>
bool among(Value value, std::initializer_list<Value> choices) {
  return std::find(choices.begin(), choices.end(), value) != choices.end();
}

bool is_wide_float(Type type) { return is_half(type) || type == Type::f32; }

bool inputs_mix(Type a, Type b) {
  if (is_packed(b)) return is_half(a);
  return is_input(a) && (a == b || (kind_of(a) == kind_of(b) && format_of(a).bits == 8));
}

bool compute_fits(Type a, Type b, Compute compute) {
  using enum Compute;
  if (is_packed(b)) return compute == f32;
  switch (kind_of(a)) {
    case Kind::f64:
    case Kind::c128:
      return compute == f64;
    case Kind::c64:
      return among(compute, {f32, tf32x3, tf32});
    case Kind::f32:
      return among(compute, {f32, tf32x3, tf32, bf16, f16});
    case Kind::half:
      return among(compute, {f32, f16, bf16});
    case Kind::fp8:
    case Kind::fp4:
    case Kind::mxfp8:
      return compute == f32;
    case Kind::int8:
      return among(compute, {i32, i8}) || (a == Type::u8 && b == Type::u8 && among(compute, {u32, u8}));
    case Kind::int32:
    case Kind::scale:
    case Kind::packed:
      break;
  }
  return false;
}

bool output_fits(Type input, Type output) {
  switch (kind_of(input)) {
    case Kind::f64:
    case Kind::f32:
    case Kind::c64:
    case Kind::c128:
      return output == input;
    case Kind::half:
    case Kind::fp4:
    case Kind::mxfp8:
      return is_wide_float(output);
    case Kind::fp8:
      return is_wide_float(output) || is_fp8(output);
    case Kind::int8:
      return is_wide_float(output) || is_int8(output) || is_int32(output);
    case Kind::int32:
    case Kind::scale:
    case Kind::packed:
      break;
  }
  return false;
}

template <class Enum, class Wanted>
std::vector<std::string> names_where(Wanted wanted) {
  std::vector<std::string> names;
  for (const auto& [name, value] : all<Enum>()) {
    if (wanted(value)) names.emplace_back(name);
  }
  return names;
}

// Stated for every refusal of a combination of types. The last type of each kind speaks for it.
std::string supported_types() {
  std::vector<std::string> rows;
  for (const Named<Type>& named : all<Type>()) {
    const Type input = named.value;
    const auto kin = names_where<Type>([&](Type other) { return kind_of(other) == kind_of(input); });
    if (!is_input(input) || kin.back() != named.name) continue;
    const auto mixes_with = [&](Type other) { return !is_packed(other) && inputs_mix(input, other); };
    const bool mixes = names_where<Type>(mixes_with).size() > 1;
    rows.push_back(
        format("{}{} ({}) -> {}", mixes ? "any mix of " : "", join(kin, mixes ? " and " : " or "),
               join(names_where<Compute>([&](Compute each) { return compute_fits(input, input, each); }), ", "),
               join(names_where<Type>([&](Type each) { return output_fits(input, each); }), ", ")));
  }
  return format(
      "Supported, as inputs (compute) -> output: {}. Unsigned compute needs two u8 inputs. With f16 or bf16 as A and "
      "f32 compute, B may also be quantised weights: {}",
      join(rows, "; "), join(names_where<Type>(is_packed), " or "));
}

// C and the bias are added in the arithmetic that D's type implies.
void check_addend(std::string_view argument, Type type, Type d) {
  const bool exact = d == Type::f64 || is_int32(d) || is_complex(d);
  if (type == d || (!exact && is_wide_float(type))) return;
  fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "{} is {}, but must be {}{} when D is {}", argument, name(type), name(d),
       exact ? "" : " or any of f16, bf16 and f32", name(d));
}

void check_scale(std::string_view argument, const Operand& operand, Type d) {
  const Scale scale = operand.scale;
  if (scale == Scale::none) return;
  if (is_packed(operand.type) && scale != Scale::vector) {
    invalid("{} is {}, but packed weights hold their own scales", argument, name(scale));
  }
  if ((is_tiled(scale) || has_own_scales(operand.type)) && scale != format_of(operand.type).own_scale) {
    const Scale own = is_tiled(scale) ? scale : format_of(operand.type).own_scale;
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "{} is {} with {} inputs, but {} scales and {} go only together", argument,
         name(scale), name(operand.type), name(own),
         join(names_where<Type>([&](Type type) { return format_of(type).own_scale == own; }), " or "));
  }
  if (bytes(operand.type) != 1 || is_int32(d)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "{} is {} with {} inputs and {} output, but scales need e4m3, e5m2, i8 or u8 inputs and an output other "
         "than i32 or u32",
         argument, name(scale), name(operand.type), name(d));
  }
}

// Values that share a byte and a scale are neighbours along K.
void check_own_scales(const Operand& operand, const Problem& problem) {
  if (!has_own_scales(operand.type)) return;
  if (!operand.k_major) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "the layout is {0} in row-major order ({1} in column-major), but {2} exists only contiguous along K, which is "
         "nt (tn). gemmtune_{3}_pack, or gemmtune.pack_{2} in Python, makes that from either storage order",
         name(problem.layout()), name(in_other_order(problem.layout())), name(operand.type),
         operand.type == Type::nvfp4 ? "nvfp4" : "mx");
  }
  if (const int depth = scaling_of(format_of(operand.type).own_scale).depth; problem.k % depth != 0) {
    invalid("k is {}, but must be a multiple of {}, the values that share an {} scale", problem.k, depth,
            name(operand.type));
  }
}

}  // namespace

std::string types_with_own_scales() { return join(names_where<Type>(has_own_scales), " or "); }

void check_types(const Problem& problem) {
  const Type a = problem.a.type, b = problem.b.type, d = problem.d.type;
  if (!inputs_mix(a, b) || !compute_fits(a, b, problem.compute) || !output_fits(a, d)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "A is {}, B is {}, compute is {} and D is {}, which do not go together. {}",
         name(a), name(b), name(problem.compute), name(d), supported_types());
  }
  if (is_complex(a) && (problem.bias != Bias::none || problem.activation != Activation::none)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "A is {}, but a complex product takes no bias and no activation", name(a));
  }
  if (problem.reads_c) check_addend("the type of C", problem.c.type, d);
  if (problem.bias != Bias::none) check_addend("the type of the bias", problem.bias_type, d);
  check_scale("scale_a", problem.a, d);
  check_scale("scale_b", problem.b, d);
  if (problem.scale_d != Scale::none && (problem.scale_d != Scale::tensor || bytes(d) != 1)) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED,
         "scale_d is {} with {} output, but must be none, or tensor with an e4m3, e5m2, i8 or u8 output",
         name(problem.scale_d), name(d));
  }
  if (is_int32(d) && !among(problem.activation, {Activation::none, Activation::relu})) {
    fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "activation is {}, but must be none or relu when D is {}",
         name(problem.activation), name(d));
  }
  check_own_scales(problem.a, problem);
  check_own_scales(problem.b, problem);
}

}  // namespace gemmtune
