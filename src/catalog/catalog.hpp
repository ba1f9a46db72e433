// The table of kernels. Everything here is pure and runs without a GPU.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/device.hpp"
#include "model/problem.hpp"
#include "model/recipe.hpp"
#include "model/variant.hpp"

namespace gemmtune::catalog {

// The cost model's account of one variant. These are predictions, never measurements.
struct Estimate {
  double time_us = 0;
  double math_us = 0, l2_us = 0, dram_us = 0;  // the main loop, were this its only limit
  double fixed_us = 0;                         // launch, pipeline fill, epilogue and reduction
  double repack_us = 0;
  double busy_sms = 0;    // the share of SMs with work, averaged over the waves
  int blocks_per_sm = 0;  // how many fit on one; 0 for a kernel that is not tiled
  // All of the main loop's but its MMAs, for each 32 bits of packed codes. 0 for a loop that dequantises none.
  double instructions_per_word = 0;
};

struct Candidate {
  Variant variant;  // with every parameter named
  Estimate estimate;
};

// The `limit` best legal variants, best first. Never empty for a normalised problem with m, n and batch above 0.
std::vector<Candidate> rank(const Device& device, const Problem& problem, int limit);

inline constexpr int default_shortlist = 16;

// At most `limit` variants: one of the best-ranked, then good ones that differ from it and from each other, then other
// launches of the same binaries. They need three quarters as many compilations, or what the first alone needs if that
// is more.
std::vector<Candidate> shortlist(const Device& device, const Problem& problem, int limit = default_shortlist);

// Why `variant` cannot run this problem here. It takes any Variant: one from a file, or one typed by hand.
std::optional<std::string> check(const Device& device, const Problem& problem, const Variant& variant);

// Whether `variant` passes `check` for both problems, and is compiled from the same sources for both, so that one set
// of binaries runs them. They are of one kind.
bool runs_both(const Device& device, const Problem& first, const Problem& second, const Variant& variant);

// These need a variant that passes `check`.
Estimate estimate(const Device& device, const Problem& problem, const Variant& variant);
Recipe recipe(const Device& device, const Problem& problem, const Variant& variant);
// A small problem whose recipe has the same sources, with ragged edges and a K that wraps the pipeline.
Problem small_problem(const Device& device, const Problem& problem, const Variant& variant);
// The instruction kind that multiplies, as in Device::native, or "fma".
std::string instruction(const Device& device, const Problem& problem, const Variant& variant);

// The estimated time of a variant that passes `check` for some problem of a kind, on any other of that kind, or nothing
// if it cannot run that one. Making this reads the variant, so that using it is quick.
using Estimator = std::function<std::optional<double>(const Problem&)>;
Estimator estimator(const Device& device, const Problem& problem, const Variant& variant);

// What the card's peak and bandwidth allow, with one launch. It is far quicker than a ranking.
double roofline_us(const Device& device, const Problem& problem);

// The generic kernel: plain FMA in the full precision of the inputs. It passes `check` for every problem.
Variant reference_variant();

std::vector<std::string> kernel_names();
// A hash of the kernel's device source. Empty for an unknown kernel.
std::string revision(std::string_view kernel);

// What an entry says of its binaries: 1 if they are release 0.1's, and 2 if each describes its own launch.
inline constexpr int launch_interface = 2;
inline bool can_launch(int interface) { return interface == 1 || interface == launch_interface; }

// What a compiled step tells of itself. Release 0.1 left `launch` empty.
struct StoredStep {
  std::string_view launch, ptx;
};

// The recipe that launches a legal variant's binaries, whichever release compiled them. Its sources have no text.
// Nothing, if they are too many or too few, or describe no launch.
std::optional<Recipe> stored_recipe(const Device& device, const Problem& problem, const Variant& variant,
                                    const std::vector<StoredStep>& steps);

}  // namespace gemmtune::catalog
