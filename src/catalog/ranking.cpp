// Ranks every legal variant by the cost model, and picks the ones worth timing.
#include <algorithm>
#include <optional>
#include <set>

#include "catalog/kernel.hpp"

namespace gemmtune::catalog {
namespace {

// The model cannot tell variants this close apart, so the shortlist would rather try something different.
constexpr double repeat_penalty = 0.05;
// Nothing predicted to be this much slower than the best is worth a compilation.
constexpr double hopeless = 2.5;
// The model rates idle SMs as cheap, and only a card can say whether they are. So one of the first three places goes to
// a variant that keeps this share of them busy, unless it is predicted to be this much slower.
constexpr double filling_share = 0.85, filling_slowdown = 1.5;
constexpr size_t filling_place = 2;

struct Ranked {
  const Kernel* kernel;
  Parameters parameters;
  Estimate estimate;

  bool fills_sms() const { return estimate.busy_sms >= filling_share; }
  Candidate candidate() const { return {to_variant(kernel->name, kernel->parameters, parameters), estimate}; }
};

struct Ranking {
  std::vector<Ranked> best;
  std::optional<Ranked> best_filling;
};

Ranking rank_variants(const Device& device, const Problem& problem, size_t limit) {
  struct Key {
    double time_us;
    size_t index;
    const Kernel* kernel;
  };
  Ranking ranking;
  std::vector<Parameters> all;
  std::vector<Key> keys;
  all.reserve(8192);
  for (const Kernel* kernel : kernels()) {
    const size_t first = all.size();
    kernel->candidates(device, problem, all);
    for (size_t index = first; index < all.size(); ++index) {
      if (!kernel->check(device, problem, all[index]).empty()) continue;
      const Ranked ranked{kernel, all[index], kernel->estimate(device, problem, all[index])};
      keys.push_back({ranked.estimate.time_us, index, kernel});
      std::optional<Ranked>& filling = ranking.best_filling;
      if (ranked.fills_sms() && (!filling || ranked.estimate.time_us < filling->estimate.time_us)) filling = ranked;
    }
  }
  const auto end = keys.begin() + static_cast<ptrdiff_t>(std::min(limit, keys.size()));
  std::partial_sort(keys.begin(), end, keys.end(), [](const Key& left, const Key& right) {
    return std::pair(left.time_us, left.index) < std::pair(right.time_us, right.index);
  });
  for (auto key = keys.begin(); key != end; ++key) {
    ranking.best.push_back({key->kernel, all[key->index], key->kernel->estimate(device, problem, all[key->index])});
  }
  return ranking;
}

// How many of the three things that the model is least sure of are the same: approach, tile, and way of splitting K.
double likeness(const Ranked& left, const Ranked& right) {
  const Parameters &a = left.parameters, &b = right.parameters;
  if (left.kernel != right.kernel) return 0;
  const bool approach = a.swap == b.swap && a.repack_a == b.repack_a && a.repack_b == b.repack_b &&
                        a.ping_pong == b.ping_pong && a.consumers == b.consumers;
  const bool tile = a.tile_m == b.tile_m && a.tile_n == b.tile_n;
  const bool schedule = a.cluster_k == b.cluster_k && a.split_k == b.split_k && a.stream_k == b.stream_k &&
                        a.cluster_m * a.cluster_n == b.cluster_m * b.cluster_n;
  return (0.25 + 0.5 * approach + tile + 0.75 * schedule) / 2.5;
}

// The same binaries, launched in other ways that only a card can choose between.
std::vector<Parameters> relaunches(const Device& device, const Ranked& ranked) {
  const auto has = [&](std::string_view name) {
    return std::ranges::find(ranked.kernel->parameters, name) != ranked.kernel->parameters.end();
  };
  const Parameters& base = ranked.parameters;
  std::vector<Parameters> others;
  const auto add = [&](int Parameters::*field, int value) { others.emplace_back(base).*field = value; };
  const bool streams_weights = base.l2_hints != 0, compute_bound = ranked.estimate.math_us > ranked.estimate.dram_us;
  if (has("group") && !streams_weights) {
    add(&Parameters::group, base.group == 16 ? 8 : 2 * base.group);
    add(&Parameters::along_n, !base.along_n);
  }
  // Under the power limit, a grid that divides the tiles evenly can beat one that uses every SM.
  if (has("sms") && compute_bound && device.sms > 16 && device.sms % 16 != 0)
    add(&Parameters::sms, device.sms / 16 * 16);
  if (has("l2_hints")) add(&Parameters::l2_hints, !base.l2_hints);
  if (has("group") && !streams_weights) add(&Parameters::group, base.group == 4 ? 1 : 4);
  if (has("l2_hints")) add(&Parameters::l2_hints, 2);
  return others;
}

}  // namespace

std::vector<Candidate> rank(const Device& device, const Problem& problem, int limit) {
  std::vector<Candidate> candidates;
  for (const Ranked& ranked : rank_variants(device, problem, std::max(limit, 1)).best)
    candidates.push_back(ranked.candidate());
  return candidates;
}

std::vector<Candidate> shortlist(const Device& device, const Problem& problem, int limit) {
  const size_t places = std::max(limit, 1);
  // A quarter of the places are kept for relaunches, which leaves the verifier's kernels room under the same limit.
  const size_t compilations = places - places / 4;
  auto [pool, filling] = rank_variants(device, problem, 32 * places);
  if (filling && std::ranges::none_of(pool, &Ranked::fills_sms)) pool.push_back(*filling);
  std::vector<Ranked> picked;
  const double best_us = pool.front().estimate.time_us;
  std::erase_if(pool, [best_us](const Ranked& ranked) { return ranked.estimate.time_us > hopeless * best_us; });
  std::vector<double> scores;
  for (const Ranked& ranked : pool) scores.push_back(ranked.estimate.time_us);

  std::set<std::string> sources;
  for (size_t tried = 0; !pool.empty() && picked.size() < compilations && tried < 2 * places; ++tried) {
    auto next = std::ranges::min_element(scores) - scores.begin();
    if (picked.size() == filling_place && !pool[next].fills_sms() && std::ranges::none_of(picked, &Ranked::fills_sms)) {
      const auto fastest = std::ranges::find_if(pool, &Ranked::fills_sms);
      if (fastest != pool.end() && fastest->estimate.time_us <= filling_slowdown * best_us)
        next = fastest - pool.begin();
    }
    const Ranked ranked = pool[next];
    pool.erase(pool.begin() + next);
    scores.erase(scores.begin() + next);
    std::set<std::string> with = sources;
    for (Step& step : ranked.kernel->recipe(device, problem, ranked.parameters).steps)
      with.insert(std::move(step.source.text));
    if (with.size() > compilations && !picked.empty()) continue;
    sources = std::move(with);
    picked.push_back(ranked);
    for (size_t i = 0; i < pool.size(); ++i) scores[i] += repeat_penalty * best_us * likeness(ranked, pool[i]);
  }

  for (size_t i = 0, distinct = picked.size(); i < distinct; ++i) {
    const Kernel* kernel = picked[i].kernel;
    for (const Parameters& other : relaunches(device, picked[i])) {
      if (picked.size() == places || !kernel->check(device, problem, other).empty()) continue;
      picked.push_back({kernel, other, kernel->estimate(device, problem, other)});
    }
  }
  std::vector<Candidate> candidates;
  for (const Ranked& ranked : picked) candidates.push_back(ranked.candidate());
  return candidates;
}

}  // namespace gemmtune::catalog
