#include "weights/scales.hpp"

#include <array>

#include "base/error.hpp"
#include "weights/small_floats.hpp"

namespace gemmtune::weights {
namespace {

// Moving a line's excess may take a group with weights down to this exponent field. Further down, its products with
// small activations would leave the range of the f32 sums before the line's scale brings them back.
constexpr int least_lowered_exponent = 32;

template <class Entry>
using ForEachLine = std::array<Entry, band_lines>;

[[noreturn]] void refuse_scale(const SourceScales& scales, int64_t index) {
  const double value = value_at(scales.type, scales.data, index);
  if (scales.type == Type::e8m0) invalid("element {} of {} is 255, which is NaN in e8m0", index, scales.label);
  invalid(
      "element {} of {} is {}", index, scales.label,
      std::isfinite(value) ? "negative, but an e4m3 scale must not be" : "NaN or infinite, but a scale must be finite");
}

// A scale is refused if its bits under `mask` reach `first`.
struct BadBits {
  uint32_t mask, first;
};

constexpr BadBits bad_bits(Type type) {
  if (type == Type::f32) return {0x7fffffff, 0x7f800000};
  if (is_half(type)) return {0x7fff, type == Type::f16 ? 0x7c00U : 0x7f80U};
  return {0xff, type == Type::e4m3 ? 0x7fU : 0xffU};
}

float finite_scale(const SourceScales& scales, int64_t index) {
  const double value = value_at(scales.type, scales.data, index);
  if (!std::isfinite(value)) refuse_scale(scales, index);
  return static_cast<float>(value);
}

// An e8m0 is all exponent, and a bf16 has the same field.
int exponent_of(const SourceScales& scales, int64_t line, int64_t group) {
  const int64_t index = scales.start_of(line) + group * scales.group_stride;
  return scales.type == Type::e8m0 ? scales.data[index] : element_at<uint16_t>(scales.data, index) >> 7 & 0xff;
}

// The power of two by which a line's greatest e8m0 or bf16 scale is too large.
int excess_of(const Source& source, int64_t line) {
  const SourceScales& scales = source.group_scales;
  if (scales.data == nullptr) return 0;
  int greatest = kernel::largest_group_exponent;
  for (int64_t group = 0; group < source.groups; ++group)
    greatest = std::max(greatest, exponent_of(scales, line, group));
  return greatest - kernel::largest_group_exponent;
}

// Whether a group may have anything but zeros. A bf16 scale says so itself, but no e8m0 scale is zero.
bool has_weights(const Source& source, int64_t line, int64_t group) {
  const SourceScales& scales = source.group_scales;
  if (scales.type == Type::bf16)
    return value_at(scales.type, scales.data, scales.start_of(line) + group * scales.group_stride) != 0;
  if (!source.group_of_column.empty()) return true;
  const uint8_t* codes = source.codes.data + line * source.codes.row_bytes;
  const int bits = format_of(source.type).bits;
  for (int64_t column = group * source.group_depth; column < std::min((group + 1) * source.group_depth, source.k);
       ++column) {
    if ((codes[column * bits / 8] >> column * bits % 8 & ((1 << (bits - 1)) - 1)) != 0) return true;
  }
  return false;
}

// `entry(line, group)` gives what one of the band's lines has for one of the checkpoint's groups.
template <class Entry, class Give>
void fill_plane(const Band& band, const Target& target, Role plane, Give entry) {
  uint8_t* const start = target.part(band.matrix, plane);
  const int64_t count = band.count;
  for (unsigned packed = 0; const int64_t group : band.order->groups) {
    uint8_t* to = start + kernel::plane_offset(band.line, packed++, sizeof(Entry), 4 * target.problem.n);
    for (int64_t line = 0; line < count; ++line) set_element<Entry>(to + 4 * line, 0, entry(line, group));
  }
}

// Scales that keep their type. Each line's e8m0 or bf16 exponents lose its `excess`.
template <class Entry>
void copy_scales(const Band& band, const Target& target, const ForEachLine<int64_t>& starts,
                 const ForEachLine<uint8_t>& excess) {
  const SourceScales& scales = band.source->group_scales;
  const auto entry = [&, bad = bad_bits(scales.type), data = scales.data, step = scales.group_stride](int64_t line,
                                                                                                      int64_t group) {
    const int64_t index = starts[line] + group * step;
    const auto bits = element_at<Entry>(data, index);
    if ((bits & bad.mask) >= bad.first) refuse_scale(scales, index);
    if constexpr (sizeof(Entry) == 1) return Entry(std::max(bits - excess[line], 0));
    if constexpr (sizeof(Entry) == 2) return Entry((bits & 0x7fff) == 0 ? bits : bits - (excess[line] << 7));
    return bits;
  };
  fill_plane<Entry>(band, target, Role::group_scales, entry);
}

// For lines that are in groups only because they have zero points.
void fill_with_ones(const Band& band, const Target& target) {
  const Type type = target.problem.b.packing.scale_type;
  if (type == Type::f32) return fill_plane<float>(band, target, Role::group_scales, [](auto...) { return 1.0F; });
  const auto one = static_cast<uint16_t>((type == Type::f16 ? f16 : bf16).code(1));
  fill_plane<uint16_t>(band, target, Role::group_scales, [one](auto...) { return one; });
}

void pack_group_scales(const Band& band, const Target& target, const ForEachLine<uint8_t>& excess) {
  const SourceScales& scales = band.source->group_scales;
  const Type type = target.problem.b.packing.scale_type;
  if (scales.data == nullptr) return fill_with_ones(band, target);
  ForEachLine<int64_t> starts{};
  for (int64_t line = 0; line < band.count; ++line) starts[line] = scales.start_of(band.first + line);
  if (type != scales.type) {
    return fill_plane<float>(band, target, Role::group_scales, [&](int64_t line, int64_t group) {
      return finite_scale(scales, starts[line] + group * scales.group_stride);
    });
  }
  const auto copy = type == Type::f32 ? copy_scales<uint32_t>
                    : is_half(type)   ? copy_scales<uint16_t>
                                      : copy_scales<uint8_t>;
  copy(band, target, starts, excess);
}

float line_scale(const Source& source, int64_t line, int excess) {
  double product = std::ldexp(1, excess);
  for (const SourceScales& scales : source.line_scales) {
    const double scale = finite_scale(scales, scales.start_of(line));
    product = scales.divides ? product / scale : product * scale;
    if (!std::isfinite(static_cast<float>(product))) {
      invalid("{} is {}, which makes the scale of line {} infinite", scales.label, scale, line);
    }
  }
  return static_cast<float>(product);
}

}  // namespace

bool scales_fit(const Band& band) {
  const Source& source = *band.source;
  for (int64_t line = band.first; line < band.first + band.count; ++line) {
    const int excess = excess_of(source, line);
    for (int64_t group = 0; group < source.groups && excess != 0; ++group) {
      if (exponent_of(source.group_scales, line, group) - excess < least_lowered_exponent &&
          has_weights(source, line, group))
        return false;
    }
  }
  return true;
}

void pack_scales(const Band& band, const Target& target) {
  const Source& source = *band.source;
  const Packing& packing = target.problem.b.packing;
  ForEachLine<uint8_t> excess{};
  for (int64_t line = 0; line < band.count; ++line) {
    if (has_largest_scale(packing.scale_type)) excess[line] = excess_of(source, band.first + line);
    set_element(target.part(band.matrix, Role::scale_b), band.line + line,
                line_scale(source, band.first + line, excess[line]));
  }
  if (packing.group_size != 0) pack_group_scales(band, target, excess);
  if (!packing.zero_points) return;
  const uint8_t usual = kernel::default_zero_point(source.type);
  const uint8_t* given = source.zero_points.empty() ? nullptr : &source.zero_points[band.first];
  fill_plane<uint8_t>(band, target, Role::zero_points, [=, n = source.n](int64_t line, int64_t group) {
    return given != nullptr ? given[group * n + line] : usual;
  });
}

}  // namespace gemmtune::weights
