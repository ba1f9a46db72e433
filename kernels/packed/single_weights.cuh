// Reads packed weights one by one, in f32. The reference kernel and the expansion to 16 bits do so.
#pragma once

#include "common/gemm.cuh"
#include "common/scaled_values.cuh"

// The K that one entry of a plane covers. Weights without groups have no planes, but the sizes must still divide.
constexpr int group_depth = most(form.packing.group_size, 16);

// Where a line's entry for one group lies in a plane of `EntryBytes` entries.
template <int EntryBytes>
DEVICE Address plane_entry(MatrixView plane, int line, unsigned group) {
  return plane.at(0, EntryBytes) + plane_offset(line, group, EntryBytes, plane.ld() * EntryBytes);
}

// Weight `k` of a line, before the line's own scale. It is exact unless the group's scale is an f32.
template <Type Codes, PackingConfig Packing>
DEVICE float packed_weight(MatrixView codes, const Matrix& scales, const Matrix& zero_points, int line, unsigned k) {
  const Address row = codes.at(line * codes.ld(), 1);
  const unsigned code = packed_code<Codes>([row](unsigned word) { return in_global<unsigned>(row + 4ULL * word); }, k);
  constexpr unsigned group_size = most(Packing.group_size, 1);
  float value;
  if constexpr (Packing.zero_points) {
    value = int(code) - in_global<unsigned char>(plane_entry<1>({zero_points, codes.batch}, line, k / group_size));
  } else if constexpr (is_packed_integer(Codes)) {
    constexpr int zero_point = default_zero_point(Codes);
    value = int(code) - zero_point;
  } else {
    value = decode_unscaled<Codes>(code);
  }
  if constexpr (Packing.group_size == 0) return value;
  using Entry = Stored<Packing.scale_type>;
  const Address scale = plane_entry<sizeof(Entry)>({scales, codes.batch}, line, k / group_size);
  return value * decode<Packing.scale_type>(in_global<Entry>(scale));
}
