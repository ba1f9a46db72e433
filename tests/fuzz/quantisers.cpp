// The functions that quantise to NVFP4 and MX, on any values and strides.
#include <cmath>

#include "fuzz/target.hpp"
#include "gemmtune/gemmtune.h"

namespace gemmtune::fuzz {
namespace {

constexpr uint8_t untouched = 0xff;  // as a scale, NaN

struct Packing {
  int32_t type;
  float given_scale;
  int8_t lines, groups, line_stride, k_stride;
  int32_t beyond_groups;

  int64_t k(int group_size) const { return group_size * (groups % 8) + beyond_groups % group_size; }
};

// Exactly as large as its strides say, in either direction. It repeats the input.
class Matrix {
 public:
  Matrix(const Packing& given, int64_t k, std::string_view input) {
    const int64_t element_bytes = given.type == GEMMTUNE_TYPE_F64 ? 8 : given.type == GEMMTUNE_TYPE_F32 ? 4 : 2;
    const int64_t down = std::max<int64_t>(given.lines - 1, 0) * given.line_stride,
                  along = std::max<int64_t>(k - 1, 0) * given.k_stride;
    bytes_.resize((std::abs(down) + std::abs(along) + 1) * element_bytes);
    for (size_t at = 0; at < bytes_.size() && !input.empty(); ++at) bytes_[at] = input[at % input.size()];
    first_ = -(std::min<int64_t>(down, 0) + std::min<int64_t>(along, 0)) * element_bytes;
  }

  const char* first() const { return bytes_.data() + first_; }

 private:
  std::vector<char> bytes_;
  int64_t first_;
};

bool is_untouched(const std::vector<uint8_t>& bytes) {
  return std::ranges::count(bytes, untouched) == std::ssize(bytes);
}

bool run_nvfp4(std::string_view input) {
  const auto given = take<Packing>(input);
  const int64_t lines = given.lines, k = given.k(16);
  int64_t scales_bytes = 0;
  if (!accepted(gemmtune_nvfp4_scales_bytes(lines, k, &scales_bytes))) return false;
  const Matrix source(given, k, input);
  std::vector<uint8_t> values(lines * k / 2, untouched), scales(scales_bytes, untouched);
  float scale = -1;
  const bool packed =
      accepted(gemmtune_nvfp4_pack(given.type, source.first(), lines, k, given.line_stride, given.k_stride,
                                   given.given_scale, values.data(), scales.data(), &scale));
  if (packed) {
    require(std::isnormal(scale) && scale > 0, "the tensor's scale is positive");
    require(std::ranges::all_of(scales, [](uint8_t code) { return code < 0x7f; }), "each scale is a positive number");
  } else {
    require(scale == -1 && is_untouched(values) && is_untouched(scales), "a refusal writes nothing");
  }
  return packed;
}

std::vector<std::string> nvfp4_seeds() {
  std::vector<std::string> seeds;
  for (const int type : {GEMMTUNE_TYPE_F64, GEMMTUNE_TYPE_F32, GEMMTUNE_TYPE_F16, GEMMTUNE_TYPE_BF16}) {
    seeds.push_back(bytes_from(Packing{type, 0, 3, 2, 32, 1}) + "0123456@98765432");
    seeds.push_back(bytes_from(Packing{type, 0.5F, 2, 1, 1, -2}) + "0123456@");
  }
  return seeds;
}

bool run_mx(std::string_view input) {
  const int32_t mx_type = take<uint8_t>(input);
  const auto given = take<Packing>(input);
  const int64_t lines = given.lines, k = given.k(32);
  int64_t scales_bytes = 0;
  if (!accepted(gemmtune_mx_scales_bytes(lines, k, &scales_bytes))) return false;

  const std::vector<uint8_t> ones(lines * k / 32, 1);
  std::vector<uint8_t> tiled(scales_bytes, untouched);
  if (accepted(gemmtune_mx_tile_scales(ones.data(), lines, k, tiled.data()))) {
    require(std::ranges::count(tiled, 1) == std::ssize(ones) && std::ranges::count(tiled, untouched) == 0,
            "each scale has a place of its own, and the rest is padded");
  }

  const Matrix source(given, k, input);
  std::vector<uint8_t> values(lines * k / (mx_type == GEMMTUNE_TYPE_MXFP4 ? 2 : 1), untouched);
  std::vector<uint8_t> scales(scales_bytes, untouched);
  if (!accepted(gemmtune_mx_pack(mx_type, given.type, source.first(), lines, k, given.line_stride, given.k_stride,
                                 values.data(), scales.data()))) {
    require(is_untouched(values) && is_untouched(scales), "a refusal writes nothing");
    return false;
  }
  require(std::ranges::count(scales, untouched) == 0, "each scale is a number");
  const auto is_nan = [](uint8_t code) { return (code & 0x7f) == 0x7f; };
  require(mx_type == GEMMTUNE_TYPE_MXFP4 || std::ranges::none_of(values, is_nan), "each value is a number");
  return true;
}

std::vector<std::string> mx_seeds() {
  std::vector<std::string> seeds;
  for (const char mx_type : {GEMMTUNE_TYPE_MXFP4, GEMMTUNE_TYPE_MXFP8}) {
    for (const std::string& seed : nvfp4_seeds()) seeds.push_back(mx_type + seed);
  }
  return seeds;
}

}  // namespace

const Target nvfp4{"nvfp4", run_nvfp4, nvfp4_seeds};
const Target mx{"mx", run_mx, mx_seeds};

}  // namespace gemmtune::fuzz
