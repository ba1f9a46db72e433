// The places that a shortlist keeps, over the suite's shapes. Variants are judged by their parameters and recipes.
#include <algorithm>
#include <functional>

#include "bench/suite.hpp"
#include "catalog/catalog.hpp"
#include "model/groups.hpp"
#include "support/catch.hpp"
#include "tune/shortlist.hpp"

using namespace gemmtune;

namespace {

int value(const Variant& variant, const std::string& name) { return static_cast<int>(parameter(variant, name)); }

int places(const Device& device, const Problem& problem, const std::function<bool(const Variant&)>& counts,
           int limit = tune::compilations(Effort::normal)) {
  const auto shortlist = catalog::shortlist(device, problem, limit);
  return static_cast<int>(std::ranges::count_if(shortlist, counts, &catalog::Candidate::variant));
}

std::vector<Problem> shapes(const std::function<bool(const bench::Case&)>& wanted) {
  std::vector<Problem> problems;
  for (const bench::Case& entry : bench::suite()) {
    if (wanted(entry)) problems.push_back(entry.problem);
  }
  REQUIRE(!problems.empty());
  return problems;
}

bool is_plain_pair(const Variant& variant) {
  return variant.kernel == "hopper" && value(variant, "cluster_m") * value(variant, "cluster_n") == 2 &&
         value(variant, "stream_k") == 0;
}

bool is_streamed(const Variant& variant) { return value(variant, "stream_k") != 0; }

}  // namespace

TEST_CASE("under 64 rows, two swapped wgmma variants and one of half an SM are shortlisted") {
  const Device& device = registry_device(GENERATE("h100-sxm", "h100-pcie", "h200-sxm"));
  const auto is_short = [](const auto& entry) {
    return !is_packed(entry.problem.b.type) && as_batch(entry.problem).m < 64;
  };
  for (const Problem& problem : shapes(is_short)) {
    INFO(device.id << " " << describe(problem));
    // Launches of one variant in another tile order do not count twice.
    std::vector<Variant> swapped;
    int halves = 0;
    for (auto [variant, estimate] : catalog::shortlist(device, problem, tune::compilations(Effort::normal))) {
      if (variant.kernel != "hopper") continue;
      halves += catalog::recipe(device, problem, variant).steps.back().smem_bytes <= device.smem_per_sm_bytes / 2;
      for (const char* name : {"group", "along_n", "sms", "l2_hints"}) variant.parameters.erase(name);
      if (value(variant, "swap") == 1 && std::ranges::count(swapped, variant) == 0) swapped.push_back(variant);
    }
    CHECK(swapped.size() >= 2);
    CHECK(halves >= 1);
  }
}

TEST_CASE("a large shape's shortlist has the plain 128x256 with multicast, and ping-pong") {
  const Device& device = registry_device(GENERATE("h100-sxm", "h100-pcie", "h200-sxm"));
  for (const Problem& problem : shapes([](const auto& entry) { return entry.regime == "large"; })) {
    INFO(device.id << " " << describe(problem));
    CHECK(places(device, problem, [](const Variant& variant) {
            return is_plain_pair(variant) && value(variant, "tile_m") == 128 && value(variant, "tile_n") == 256;
          }) >= 1);
    CHECK(places(device, problem, [](const Variant& variant) {
            return is_plain_pair(variant) && value(variant, "ping_pong") == 1;
          }) >= 1);
  }
}

TEST_CASE("a card with only mma.sync is shown a 128x128 with three stages or more") {
  const Device& device = registry_device(GENERATE("a100-sxm-80", "rtx-3090", "l40s"));
  for (const Problem& problem : shapes(
           [](const auto& entry) { return entry.problem.b.type == Type::bf16 && as_batch(entry.problem).m >= 128; })) {
    INFO(device.id << " " << describe(problem));
    CHECK(places(device, problem, [](const Variant& variant) {
            return variant.kernel == "ampere" && value(variant, "tile_m") == 128 && value(variant, "tile_n") == 128 &&
                   value(variant, "stages") >= 3;
          }) >= 1);
  }
}

TEST_CASE("up to 64 rows, packed weights are tried with both mma.sync and wgmma") {
  const Device& device = registry_device("h100-sxm");
  for (const Problem& problem :
       shapes([](const auto& entry) { return is_packed(entry.problem.b.type) && as_batch(entry.problem).m <= 64; })) {
    INFO(describe(problem));
    for (const char* kernel : {"packed_mma", "hopper"}) {
      CHECK(places(device, problem, [kernel](const Variant& variant) { return variant.kernel == kernel; }) >= 1);
    }
  }
}

TEST_CASE("stream-K gets at most three places, and at most half of the list") {
  const Device& device = registry_device(GENERATE("h100-sxm", "a100-sxm-80", "b200"));
  const int limit = GENERATE(tune::compilations(Effort::normal), catalog::default_shortlist);
  int most = 0;
  for (const Problem& problem : shapes([](const auto&) { return true; })) {
    INFO(device.id << " " << describe(problem));
    const auto shortlist = catalog::shortlist(device, problem, limit);
    const int streamed = static_cast<int>(std::ranges::count_if(shortlist, is_streamed, &catalog::Candidate::variant));
    CHECK(streamed <= 3);
    CHECK(std::ssize(shortlist) - streamed >= streamed);
    most = std::max(most, streamed);
  }
  CHECK(most == 3);
}

TEST_CASE("an exhaustive search tries more of stream-K") {
  const Problem problem = make_problem(513, 4096, 14336, Type::bf16);
  CHECK(places(registry_device("h100-sxm"), problem, is_streamed, tune::compilations(Effort::exhaustive)) > 3);
}
