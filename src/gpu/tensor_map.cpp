#include "gpu/tensor_map.hpp"

#include <array>
#include <bit>

#include "base/process.hpp"
#include "gpu/driver.hpp"

namespace gemmtune::gpu {
namespace {

static_assert(static_cast<int>(TensorMapType::u8) == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(static_cast<int>(TensorMapType::u16) == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(static_cast<int>(TensorMapType::u32) == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(static_cast<int>(TensorMapType::i32) == CU_TENSOR_MAP_DATA_TYPE_INT32);
static_assert(static_cast<int>(TensorMapType::u64) == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(static_cast<int>(TensorMapType::i64) == CU_TENSOR_MAP_DATA_TYPE_INT64);
static_assert(static_cast<int>(TensorMapType::f16) == CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
static_assert(static_cast<int>(TensorMapType::f32) == CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
static_assert(static_cast<int>(TensorMapType::f64) == CU_TENSOR_MAP_DATA_TYPE_FLOAT64);
static_assert(static_cast<int>(TensorMapType::bf16) == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
static_assert(static_cast<int>(TensorMapType::f32_ftz) == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ);
static_assert(static_cast<int>(TensorMapType::tf32) == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(static_cast<int>(TensorMapType::tf32_ftz) == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ);

constexpr int swizzle_128_atom_32 = 4;  // cuda.h names it from 12.8 on

// Two ways, so that the maps of one launch rarely evict each other. The size holds every weight of a large model.
constexpr int set_bits = 9;

struct Set {
  std::array<CUtensorMap, 2> encoded;
  std::array<TensorMap, 2> maps;
  int older;
};

using Cache = std::array<Set, 1 << set_bits>;

Set& set_of(const TensorMap& map) {
  const uint64_t mixed = (map.address >> 4) + map.extents[0] * 31 + map.extents[1] * 1021 + map.box[1];
  return per_thread<Cache>()[mixed * 0x9e3779b97f4a7c15 >> (64 - set_bits)];
}

// Both enumerations count doublings, from the least size that is not none.
int doublings(int bytes, int least) { return bytes == 0 ? 0 : 1 + std::countr_zero(unsigned(bytes / least)); }

// A known issue in the release notes of NVIDIA's driver 595: for a tensor under 128 KiB that is not dense, it sets bit
// 85, and Blackwell then reads past the allocation now and then. Hopper ignores the bit, and later layouts are unknown.
void correct_small_tensor(const TensorMap& map, CUtensorMap& encoded) {
  const uint64_t span_bytes = map.extents[0] * bytes(map.type) + (map.extents[1] - 1) * map.stride_bytes[0] +
                              (map.extents[2] - 1) * map.stride_bytes[1];
  if (span_bytes < 128 << 10 && driver().cuda_version < 14000) encoded.opaque[1] &= ~(uint64_t{1} << (85 - 64));
}

}  // namespace

CUresult encode(const TensorMap& map, CUtensorMap& encoded) {
  Set& set = set_of(map);
  for (int way = 0; way < 2; ++way) {
    if (map.address == 0 || set.maps[way] != map) continue;
    encoded = set.encoded[way];
    set.older = 1 - way;
    return CUDA_SUCCESS;
  }
  if (const auto broken = check(map)) fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "in a tensor map, {}", *broken);
  constexpr std::array<cuuint32_t, 3> unit_strides{1, 1, 1};
  const CUresult result = driver().tensor_map_encode_tiled.attempt(
      &encoded, static_cast<CUtensorMapDataType>(map.type), 3, reinterpret_cast<void*>(map.address), map.extents.data(),
      map.stride_bytes.data(), map.box.data(), unit_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      static_cast<CUtensorMapSwizzle>(map.wide_atoms ? swizzle_128_atom_32 : doublings(map.swizzle_bytes, 32)),
      static_cast<CUtensorMapL2promotion>(doublings(map.l2_promotion_bytes, 64)), CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) return result;
  correct_small_tensor(map, encoded);
  set.encoded[set.older] = encoded;
  set.maps[set.older] = map;
  set.older = 1 - set.older;
  return CUDA_SUCCESS;
}

}  // namespace gemmtune::gpu
