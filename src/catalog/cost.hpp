// The cost model: a time from the Device record and a few physical constants. docs/cost-model.md gives its error.
#pragma once

#include "catalog/store.hpp"

namespace gemmtune::catalog {

// A card's calibration takes the place of these, where it has one.
namespace constants {

inline constexpr double launch_us = 1.6;          // between two kernels of a graph
inline constexpr double memory_latency_us = 0.7;  // of a load from DRAM, under load
inline constexpr double l2_latency_us = 0.35;
inline constexpr double dram_efficiency = 0.9;  // the share of the pin rate that a stream achieves
inline constexpr double sustained_math = 0.94;  // the share of the peak that the power limit leaves to MMAs alone
// At that limit, moving data lowers the clock. The cost of a busy moment of each, against one of the tensor cores:
inline constexpr double shared_memory_power = 0.15, l2_power = 0.08;
inline constexpr double idle_sm_bandwidth = 0.3;     // how much of an idle SM's share of DRAM goes unused
inline constexpr double usable_l2 = 0.5;             // the far partition caches a second copy
inline constexpr double sm_port_bytes = 56;          // a clock, between one SM and L2
inline constexpr double l2_bytes_per_sm = 40;        // a clock, that L2 can serve to every SM at once
inline constexpr double older_l2_bytes_per_sm = 30;  // the same on cards without TMA
inline constexpr double shared_memory_bytes = 128;   // a clock
inline constexpr double set_up_us = 0.5;  // a few hundred instructions from cold caches, and a tensor map's fetch
inline constexpr double store_batch_clocks = 100;  // the wait for the buffers, the proxy fence and two warp barriers

}  // namespace constants

// What a K block of packed weights takes.
struct Dequantising {
  double clocks = 0;                 // of an SM's issue slots. The MMAs overlap them
  double instructions_per_word = 0;  // all of the loop's but its MMAs, for each 32 bits of a lane's codes
};

// One K block of one block, on an SM that it has to itself.
struct BlockCost {
  double peak_tflops;   // of the instruction, on the whole device
  double pipe_share;    // how much of that the block's warps can keep busy
  double shared_bytes;  // read from shared memory
  double issue_clocks;  // spent on other instructions that the MMAs cannot hide
  Dequantising dequantising;
  double loads_in_flight;  // in K blocks
  Strips strips;
  bool persistent = false;
  bool hides_epilogue = false;
  bool splits_b = false;  // each block of a pair receives only its half
  bool cp_async = false;  // the warps that multiply also copy the stages
};

Estimate estimate_tiled(const Device& device, const Problem& problem, const Parameters& parameters,
                        const Tiling& tiling, const BlockCost& block);

double dram_us(const Device& device, double bytes);

// What each kernel of a recipe adds by being launched.
double launch_gap_us(const Device& device);

// What a kernel takes from its launch until its first bytes arrive. One that has room `beside_previous` kernel sets up
// while that still runs, and may prefetch.
double start_us(const Device& device, const Parameters& parameters, bool beside_previous);

// The time of two activities that overlap, but not perfectly: the longer one, or 19% more when they are equal.
double overlapped(double first, double second);

}  // namespace gemmtune::catalog
