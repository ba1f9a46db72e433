// How the codes and scales of packed weights lie, for host and device code. This is version 1 of a stored format, so
// nothing here may change. docs/packed-format.md has the whole format.
//
// A line of codes is a row of bytes, which TMA and cp.async copy like any other. Within each 16 bytes, word t holds
// the codes that lane t of a quad gives to an MMA: those at k = 8 p + 2 t and the next, which are its pair p. The even
// k is in the word's low half and the odd one in its high half, so one mask takes out both.
#pragma once

#include "common/config.h"

namespace gemmtune::kernel {

// A line's codes are padded to a multiple of this.
constexpr int packed_depth_step = 64;

// What packed weights have besides their codes and a scale for each line.
struct PackingConfig {
  int group_size = 0;  // 0 for no groups
  Type scale_type = Type::f32;
  bool zero_points = false;
  bool act_order = false;    // the kernel itself takes the activations in the weights' order
  bool scales_sums = false;  // a group's scale multiplies its f32 sums, where otherwise it multiplies the weights
  GEMMTUNE_MEMBERS(group_size, scale_type, zero_points, act_order, scales_sums)
};

// Without zero points.
constexpr int default_zero_point(Type codes) { return is_packed_integer(codes) ? 1 << (format_of(codes).bits - 1) : 0; }

// No e8m0 or bf16 group scale has an exponent field above this, so that one bf16 holds the scale times the 2^126 that
// decodes a code. The rest of a larger scale goes into its line's.
constexpr int largest_group_exponent = 128;

// Whether the instruction that turns codes into `activations`' type can apply their group's scale too.
constexpr bool folds_group_scales(Type codes, const PackingConfig& packing, Type activations) {
  if (activations != Type::bf16) return false;
  return is_packed_integer(codes) ? packing.scale_type == Type::bf16 && !packing.zero_points
                                  : bytes(packing.scale_type) == 1;
}

// Group scales lie in one plane, and zero points in another. Each line has one 4-byte word in each row of a plane,
// which holds the entries of neighbouring groups. This is an entry's offset in bytes.
GEMMTUNE_HOST_AND_DEVICE constexpr Offset plane_offset(unsigned line, unsigned group, int entry_bytes,
                                                       Offset row_bytes) {
  return group * entry_bytes / 4 * row_bytes + Offset{line} * 4 + group * entry_bytes % 4;
}

GEMMTUNE_HOST_AND_DEVICE constexpr unsigned rotated_right(unsigned word, int bits) {
  return word >> (bits & 31) | word << (-bits & 31);
}

// The bits of a pair of e2m1 codes, where they make two bf16 values that are 2^126 times too small.
constexpr unsigned fp4_pair_bits = 0x81c081c0;

// A lane's eight e2m1 pairs share its words of two neighbouring pieces, as no one word can hold four at a rotation
// each. Pair p lies in fp4_pair_bits, rotated left by 2 p. Pairs 0, 2 and 5 are in the first word, and 1, 3 and 6 in
// the second. Pairs 4 and 7 take the bits that are left of both.
constexpr unsigned fp4_bits_of_first = 0x9fcf9fcf;

// The word that holds all of pair `p`.
GEMMTUNE_HOST_AND_DEVICE constexpr unsigned fp4_word(unsigned first, unsigned second, int p) {
  if (p == 4 || p == 7) return (first & ~fp4_bits_of_first) | (second & fp4_bits_of_first);
  return p == 0 || p == 2 || p == 5 ? first : second;
}

// The code at `k` of a line, whose 4-byte words `word(index)` gives.
template <Type Codes, class Word>
GEMMTUNE_HOST_AND_DEVICE constexpr unsigned packed_code(Word word, unsigned k) {
  constexpr unsigned bits = format_of(Codes).bits, per_piece = 128 / bits;
  const unsigned lane = k / 2 % 4, half = 16 * (k % 2);
  if constexpr (Codes == Type::packed_fp4) {
    const int p = static_cast<int>(k % 64 / 8);
    const unsigned pair = rotated_right(fp4_word(word(k / 64 * 8 + lane), word(k / 64 * 8 + 4 + lane), p), 2 * p);
    return (pair >> (half + 12) & 8) | (pair >> (half + 6) & 7);
  } else {
    return word(k / per_piece * 4 + lane) >> (half + k % per_piece / 8 * bits) & ((1U << bits) - 1);
  }
}

}  // namespace gemmtune::kernel
