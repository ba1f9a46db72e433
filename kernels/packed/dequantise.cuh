// Turns packed codes into the 16-bit pairs that an MMA takes, in registers.
//
// A code is masked into the low bits of a float, and one fma gives its exact value. A group's scale either multiplies
// that, which rounds once, or is left for the group's f32 sums. Where bf16's range allows, it joins that same fma.
#pragma once

#include "common/gemm.cuh"
#include "common/types.cuh"
#include "packed/single_weights.cuh"

// Both halves of a register hold these 16 bits.
__device__ constexpr unsigned twice(unsigned half) { return half * 0x10001; }

// A group's scale or zero point: entry `index` of a word of its plane. The groups of one word share the work on it.
struct PlaneEntry {
  unsigned word;
  int index;
};

// The entries of a line that one load brings, for a reader of `Depth` values that begin at a multiple of that.
template <int EntryBytes, int Depth>
struct EntryRun {
  static constexpr int entries = least(most(Depth / group_depth, 1), 4 / EntryBytes), depth = entries * group_depth;
  using Loaded = Bits<entries * EntryBytes>;

  // For the values that lie this far into the reader's.
  DEVICE static PlaneEntry entry(unsigned loaded, int along) { return {loaded, along / group_depth % entries}; }
};

// `Codes` are the weights' type, and `Half` is the activations'.
template <Type Codes, Type Half>
class Dequantiser {
  static constexpr PackingConfig packing = form.packing;
  static constexpr bool bf16 = Half == Type::bf16, integers = is_packed_integer(Codes);
  static constexpr bool scales_weights = packing.group_size != 0 && !packing.scales_sums;
  static_assert(!scales_weights || packing.scale_type == Half || packing.scale_type == Type::e4m3 ||
                    (packing.scale_type == Type::e8m0 && bf16),
                "the activations' type cannot hold these scales");
  static constexpr bool folds = scales_weights && folds_group_scales(Codes, packing, Half);
  // A float code lands in a wider type, whose exponent bias is this much greater.
  static constexpr int bias_gap = (bf16 ? 127 : 15) - (Codes == Type::packed_fp4 ? 1 : 7);

 public:
  static constexpr int bits = format_of(Codes).bits, pairs_per_word = 16 / bits;
  // The pairs are this much too small, so the sums must be multiplied by it. bf16 has no factor that is large enough
  // to take a subnormal code, or an e4m3 scale with its code, all the way.
  static constexpr float gain = integers && bf16 ? 128 : folds && packing.scale_type == Type::e4m3 ? 256 : 1;

  Dequantiser() = default;

  // For one group of one line. The entries that the weights lack are ignored.
  DEVICE Dequantiser(PlaneEntry scale, PlaneEntry zero_point) {
    if constexpr (packing.scales_sums) sum_scale_ = as_f32(scale);
    side_ = scale.index * bytes(packing.scale_type) / 2;
    if constexpr (integers && folds) {
      // The zero point is a power of two, so its product with the scale is exact, and the fma rounds only once.
#pragma unroll
      for (int upper = 0; upper < 2; ++upper) {
        step_[upper] = times(scale.word, power_of_two(126 - 4 * upper));
        addend_[upper] = times(scale.word, negative | power_of_two(bits - 8));
      }
      return;
    }
    if constexpr (scales_weights) scale_ = factors(scale);
    constexpr unsigned usual = default_zero_point(Codes);
    const unsigned zero = packing.zero_points ? byte_twice(zero_point) : twice(usual);
    if constexpr (bf16) {
      step_[0] = power_of_two(126), step_[1] = power_of_two(122);
      addend_[0] = addend_[1] =
          packing.zero_points ? times(zero, negative | power_of_two(126)) : negative | power_of_two(bits - 8);
    } else {
      step_[0] = power_of_two(0), step_[1] = power_of_two(-4);
      // -(1024 + z) and -(64 + z), whose last places are 1 and 1/16.
      addend_[0] = (negative | power_of_two(10)) + zero;
      addend_[1] = (negative | power_of_two(6)) + 16 * zero;
    }
  }

  DEVICE float sum_scale() const { return sum_scale_; }

  // Pair `p` of a lane's words of two neighbouring pieces.
  DEVICE unsigned pair(unsigned first, unsigned second, int p) const {
    const unsigned word = p < pairs_per_word ? first : second;
    unsigned values;
    if constexpr (integers) {
      values = integer_pair(word, p % pairs_per_word);
    } else {
      values = Codes == Type::packed_fp4 ? fp4_pair(first, second, p) : fp8_pair(word, p % pairs_per_word);
      if constexpr (!folds) values = times(values, power_of_two(bias_gap));
    }
    return scales_weights && !(integers && folds) ? times(values, own_half(scale_)) : values;
  }

 private:
  static constexpr unsigned negative = twice(0x8000);

  __device__ static constexpr unsigned power_of_two(int exponent) {
    return twice(bf16 ? (127 + exponent) << 7 : (15 + exponent) << 10);
  }

  DEVICE static unsigned fused(unsigned left, unsigned right, unsigned addend) {
    unsigned result;
    if constexpr (bf16) asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    if constexpr (!bf16) asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(left), "r"(right), "r"(addend));
    return result;
  }

  // sm_80 has no mul.bf16x2. Adding -0 changes nothing.
  DEVICE static unsigned times(unsigned left, unsigned right) { return fused(left, right, negative); }

  // This group's half of `pair`, in both. Written in this way it costs nothing, as an fma can read either half twice.
  DEVICE unsigned own_half(unsigned pair) const {
    unsigned short halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
    asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(side_ == 0 ? halves[0] : halves[1]));
    return pair;
  }

  DEVICE static unsigned byte_twice(PlaneEntry entry) {
    return __byte_perm(entry.word, 0, 0x4040 + 0x101 * entry.index);
  }

  // These three are each one instruction. Left to itself, the compiler makes two or three of each.
  DEVICE static unsigned rotated(unsigned word, int bits) {
    unsigned result = word;
    if (bits != 0) asm("shf.r.wrap.b32 %0, %1, %1, %2;" : "=r"(result) : "r"(word), "r"(bits & 31));
    return result;
  }

  // `ones` where the mask is set, and otherwise `zeros`.
  DEVICE static unsigned selected(unsigned mask, unsigned ones, unsigned zeros) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, 0xe2;" : "=r"(result) : "r"(ones), "r"(mask), "r"(zeros));
    return result;
  }

  // (word & mask) | others.
  DEVICE static unsigned masked_into(unsigned word, unsigned mask, unsigned others) {
    unsigned result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(word), "r"(mask), "r"(others));
    return result;
  }

  // A packed e8m0 is never NaN, which spares a test.
  DEVICE static float as_f32(PlaneEntry entry) {
    const auto scale =
        static_cast<Stored<packing.scale_type>>(entry.word >> 8 * bytes(packing.scale_type) * entry.index);
    if constexpr (packing.scale_type == Type::e8m0) return __uint_as_float(max(unsigned{scale} << 23, 1U << 22));
    return decode<packing.scale_type>(scale);
  }

  // What multiplies the values of this entry's group, and of the one that lies 16 bits from it in the word.
  DEVICE static unsigned factors(PlaneEntry entry) {
    if constexpr (bytes(packing.scale_type) == 2) return entry.word;
    const int from = 8 * (entry.index % 2);
    const unsigned scales = masked_into(entry.word, twice(0xff << from), 0);
    const auto moved_to = [&](int bit) { return bit > from ? scales << bit - from : scales >> from - bit; };
    if constexpr (packing.scale_type == Type::e8m0) return moved_to(7) + twice(bias_gap << 7);
    // From 2^-120 times the scale to 2^118 times it.
    if constexpr (bf16) return times(times(moved_to(4), power_of_two(119)), power_of_two(119));
    return times(moved_to(7), power_of_two(8));
  }

  // The upper code of a byte is not shifted down, but multiplied by 16 less.
  DEVICE unsigned integer_pair(unsigned word, int p) const {
    const int upper = bits == 4 ? p % 2 : 0;
    const unsigned mask = twice((1 << bits) - 1) << 4 * upper;
    if (p * bits >= 8) word >>= 8;
    // A bf16 whose bits are a byte n is n times 2^-133. An f16 whose bits are those of 1024, plus n, is 1024 + n.
    if constexpr (folds) return fused(word & mask, own_half(step_[upper]), own_half(addend_[upper]));
    return fused(bf16 ? word & mask : masked_into(word, mask, power_of_two(10)), step_[upper], addend_[upper]);
  }

  DEVICE static unsigned fp4_pair(unsigned first, unsigned second, int p) {
    // As fp4_word, but a split pair takes one instruction.
    const unsigned word = p == 4 || p == 7 ? selected(fp4_bits_of_first, second, first) : fp4_word(first, second, p);
    if constexpr (bf16) return rotated(word, 2 * p) & fp4_pair_bits;
    return masked_into(rotated(word, 2 * p), negative, rotated(word, 2 * p - 3) & twice(7 << 9));
  }

  DEVICE static unsigned fp8_pair(unsigned word, int p) {
    constexpr int lowest = bf16 ? 4 : 7;  // of the seven bits after the sign
    return masked_into(p == 0 ? word << 8 : word, negative, rotated(word, 8 * p - lowest) & twice(0x7f << lowest));
  }

  unsigned scale_, step_[2], addend_[2];
  int side_;  // the half of a word of factors that is this group's
  float sum_scale_;
};

// Adds one group's sums, times the scale of each of a lane's rows.
template <int Strips, int Values>
DEVICE void add_scaled(float (&sums)[Strips][Values], const float (&group)[Strips][Values],
                       const float (&scales)[Strips][2]) {
#pragma unroll
  for (int i = 0; i < Strips * Values; ++i) {
    sums[i / Values][i % Values] += scales[i / Values][i / 2 % 2] * group[i / Values][i % Values];
  }
}

template <int Strips, int Values>
DEVICE void apply_gain(float (&sums)[Strips][Values], float gain) {
#pragma unroll
  for (int i = 0; i < Strips * Values; ++i) sums[i / Values][i % Values] *= gain;
}
