// Ranks every legal variant by the cost model, and picks the ones worth timing.
#include <algorithm>
#include <cstdlib>
#include <functional>
#include <limits>
#include <set>
#include <span>

#include "base/error.hpp"
#include "catalog/complex.hpp"
#include "catalog/form.hpp"
#include "catalog/schools.hpp"
#include "catalog/steps.hpp"

namespace gemmtune::catalog {
namespace {

// The model cannot tell variants this close apart, so the shortlist would rather try something different.
constexpr double repeat_penalty = 0.08;
// Nothing predicted to be this much slower than the best is worth a compilation.
constexpr double hopeless = 2.5;
// The model rates idle SMs as cheap, and only a card can say whether they are. So one of the first three places goes to
// a variant that keeps this share of them busy, unless it is predicted to be this much slower.
constexpr double filling_share = 0.85, filling_slowdown = 1.5;
constexpr size_t filling_place = 2;
// The model also rates issue slots as free until they run out, though a few warps cannot keep them all busy. So the
// first three places go to loops that spend at most this many instructions on a word of packed codes, unless those are
// predicted to be this much slower. The first place is also what runs before any tuning, so it yields less.
constexpr double lean_instructions = 16, first_lean_slowdown = 1.15, lean_slowdown = 1.5;

bool is_lean(const Ranked& ranked) { return ranked.estimate.instructions_per_word <= lean_instructions; }
bool dequantises_leanly(const Ranked& ranked) { return ranked.estimate.instructions_per_word > 0 && is_lean(ranked); }
bool fills_sms(const Ranked& ranked) { return ranked.estimate.busy_sms >= filling_share; }
bool is_stream_k(const Ranked& ranked) { return ranked.parameters.stream_k != 0; }
bool is_any(const Ranked&) { return true; }

std::vector<Candidate> to_candidates(const std::vector<Ranked>& all) {
  std::vector<Candidate> candidates;
  candidates.reserve(all.size());
  for (const auto& [kernel, parameters, estimate] : all) {
    candidates.push_back({to_variant(kernel->name, kernel->parameters, parameters), estimate});
  }
  return candidates;
}

// The best variants of each school, as many as it has places, all in one list with the best first.
std::vector<Ranked> rank_variants(const Device& device, const Problem& problem, std::span<const School> wanted) {
  struct Key {
    double time_us;
    size_t index;
    const Kernel* kernel;

    bool operator<(const Key& other) const { return std::pair(time_us, index) < std::pair(other.time_us, other.index); }
  };
  std::vector<Parameters> all;
  std::vector<std::vector<Key>> members(wanted.size());
  all.reserve(8192);
  for (const Kernel* kernel : kernels()) {
    if (unsupported(kernel->support, problem)) continue;
    const size_t first = all.size();
    kernel->candidates(device, with_tall_groups(problem), all);
    for (size_t index = first; index < all.size(); ++index) {
      if (!kernel->check(device, problem, all[index]).empty()) continue;
      const Ranked ranked{kernel, all[index], kernel->estimate(device, problem, all[index])};
      for (size_t school = 0; school < wanted.size(); ++school) {
        if (wanted[school].includes(ranked)) members[school].push_back({ranked.estimate.time_us, index, kernel});
      }
    }
  }
  if (all.empty()) fail(GEMMTUNE_ERROR_NOT_SUPPORTED, "no kernel supports {}", describe(problem));
  std::set<Key> kept;
  for (size_t school = 0; school < wanted.size(); ++school) {
    std::vector<Key>& keys = members[school];
    const auto end = keys.begin() + std::min<ptrdiff_t>(wanted[school].places, std::ssize(keys));
    std::nth_element(keys.begin(), end, keys.end());
    kept.insert(keys.begin(), end);
  }
  std::vector<Ranked> best;
  best.reserve(kept.size());
  for (const Key& key : kept) {
    best.push_back({key.kernel, all[key.index], key.kernel->estimate(device, problem, all[key.index])});
  }
  return best;
}

// Such a width ranks well only because it happens to divide the problem into whole waves.
bool is_finely_fitted(const Parameters& parameters) { return parameters.tile_n > 64 && parameters.tile_n % 32 != 0; }

// 1 for the same tile, either way round. A half for two that are finely fitted, or whose widths are within an eighth.
// A kernel may list many of those, and they must not crowd out the usual tiles.
double tile_likeness(const Parameters& a, const Parameters& b) {
  if (std::minmax(a.tile_m, a.tile_n) == std::minmax(b.tile_m, b.tile_n)) return 1;
  if (is_finely_fitted(a) || is_finely_fitted(b)) return is_finely_fitted(a) && is_finely_fitted(b) ? 0.5 : 0;
  return a.tile_m == b.tile_m && 8 * std::abs(a.tile_n - b.tile_n) < std::max(a.tile_n, b.tile_n) ? 0.5 : 0;
}

// From 0 to 1, by the things that the model is least sure of: approach, tile, pipeline, and way of splitting K.
double likeness(const Ranked& left, const Ranked& right) {
  const Parameters &a = left.parameters, &b = right.parameters;
  if (left.kernel != right.kernel) return 0;
  const bool approach = a.swap == b.swap && a.repack_a == b.repack_a && a.repack_b == b.repack_b &&
                        a.ping_pong == b.ping_pong && a.consumers == b.consumers && a.scale_sums == b.scale_sums;
  const bool pipeline = a.stages == b.stages && a.tile_k == b.tile_k;
  const bool schedule = a.cluster_k == b.cluster_k && a.split_k == b.split_k && a.stream_k == b.stream_k &&
                        a.cluster_m * a.cluster_n == b.cluster_m * b.cluster_n;
  return (0.25 + 0.5 * approach + (2 + 0.5 * pipeline) * tile_likeness(a, b) + 0.75 * schedule) / 4;
}

// The same binaries, launched in other ways that only a card can choose between.
std::vector<Parameters> relaunches(const Device& device, const Ranked& ranked, bool grouped) {
  const auto has = [&](std::string_view name) {
    return std::ranges::find(ranked.kernel->parameters, name) != ranked.kernel->parameters.end();
  };
  const Parameters& base = ranked.parameters;
  std::vector<Parameters> others;
  const auto add = [&](int Parameters::*field, int value) { others.emplace_back(base).*field = value; };
  const bool streams_weights = base.l2_hints != 0, compute_bound = ranked.estimate.math_us > ranked.estimate.dram_us;
  const bool overlaps = has("prefetch") && device.has("dependent_launch");
  if (overlaps && streams_weights) add(&Parameters::late_trigger, !base.late_trigger);
  if (has("l2_promotion") && streams_weights) add(&Parameters::l2_promotion, 256);
  if (has("group") && !streams_weights) {
    add(&Parameters::band, base.band == 16 ? 8 : 2 * base.band);
    if (!grouped) add(&Parameters::along_n, !base.along_n);
  }
  // Under the power limit, a grid that divides the tiles evenly can beat one that uses every SM.
  if (has("sms") && compute_bound && device.sms > 16 && device.sms % 16 != 0)
    add(&Parameters::sms, device.sms / 16 * 16);
  if (has("l2_hints")) add(&Parameters::l2_hints, !base.l2_hints);
  if (has("l2_promotion") && !streams_weights) add(&Parameters::l2_promotion, 256);
  if (overlaps && !grouped) add(&Parameters::prefetch, !base.prefetch);
  if (base.team_tiles > 1) add(&Parameters::team_tiles, 1);
  if (has("group") && !streams_weights) add(&Parameters::band, base.band == 4 ? 1 : 4);
  if (has("l2_hints")) add(&Parameters::l2_hints, 2);
  return others;
}

// Fills the places of one shortlist from a pool that has the best variant first.
class Picker {
 public:
  Picker(const Device& device, const Problem& problem, const std::vector<Ranked>& pool, size_t places)
      : device_(device), problem_(problem), places_(places), best_us_(pool.front().estimate.time_us) {
    for (const Ranked& ranked : pool) {
      if (ranked.estimate.time_us <= hopeless * best_us_) pool_.push_back({ranked, ranked.estimate.time_us});
    }
  }

  const std::vector<Ranked>& picked() const { return picked_; }

  // A quarter of the places are kept for relaunches, which leaves the verifier's kernels room under the same limit.
  size_t compilations() const { return places_ - places_ / 4; }

  // Picks the wanted variant with the best score that needs no more compilations than are left. False if there is none.
  bool pick(const std::function<bool(const Ranked&)>& wanted) {
    // Each try costs the text of its sources.
    for (size_t tries = 0; picked_.size() < compilations() && tries < places_; ++tries) {
      auto next = pool_.end();
      for (auto entry = pool_.begin(); entry != pool_.end(); ++entry) {
        if ((next == pool_.end() || entry->score < next->score) && wanted(entry->ranked)) next = entry;
      }
      if (next == pool_.end()) return false;
      const Ranked ranked = next->ranked;
      pool_.erase(next);
      std::set<std::string> with = sources_;
      for (Program& program : programs(*ranked.kernel, device_, problem_, ranked.parameters)) {
        with.insert(std::move(program.source.text));
      }
      if (with.size() > compilations() && !picked_.empty()) continue;
      sources_ = std::move(with);
      picked_.push_back(ranked);
      for (Entry& entry : pool_) entry.score += repeat_penalty * best_us_ * likeness(ranked, entry.ranked);
      if (!has_room_for_stream_k()) std::erase_if(pool_, [](const Entry& entry) { return is_stream_k(entry.ranked); });
      return true;
    }
    return false;
  }

  void add_relaunches() {
    for (size_t i = 0, distinct = picked_.size(); i < distinct; ++i) {
      const Ranked base = picked_[i];
      for (const Parameters& other : relaunches(device_, base, is_grouped(problem_))) {
        if (picked_.size() == places_ || (is_stream_k(base) && !has_room_for_stream_k())) break;
        if (!base.kernel->check(device_, problem_, other).empty()) continue;
        picked_.push_back({base.kernel, other, base.kernel->estimate(device_, problem_, other)});
      }
    }
  }

 private:
  struct Entry {
    Ranked ranked;
    double score;  // its time, and a penalty for being like those that were picked
  };

  // Stream-K's variants all win or lose together, so it gets three places, or a fifth of a long list.
  bool has_room_for_stream_k() const {
    return static_cast<size_t>(std::ranges::count_if(picked_, is_stream_k)) < std::max<size_t>(3, places_ / 5);
  }

  const Device& device_;
  const Problem& problem_;
  size_t places_;
  double best_us_;
  std::vector<Entry> pool_;
  std::vector<Ranked> picked_;
  std::set<std::string> sources_;
};

// Puts each direct variant of a complex problem before the first real one that it beats.
std::vector<Candidate> with_direct(std::vector<Candidate> real, const std::vector<Candidate>& direct, int limit) {
  for (const Candidate& candidate : direct) {
    const auto slower = [&](const Candidate& other) { return other.estimate.time_us > candidate.estimate.time_us; };
    real.insert(std::ranges::find_if(real, slower), candidate);
  }
  real.resize(std::min<size_t>(real.size(), std::max(limit, 1)));
  return real;
}

}  // namespace

std::vector<Candidate> rank(const Device& device, const Problem& problem, int limit) {
  const School everything[] = {{std::max(limit, 1), is_any}};
  std::vector<Candidate> own = to_candidates(rank_variants(device, problem, everything));
  const std::optional<RealForm> form = RealForm::of(problem);
  // Some of the real variants may not suit every panel.
  constexpr int least_pool = 64;
  return form ? with_direct(form->adopt(device, rank(device, form->real(), std::max(limit, least_pool))), own, limit)
              : own;
}

std::vector<Candidate> shortlist(const Device& device, const Problem& problem, int limit) {
  if (const std::optional<RealForm> form = RealForm::of(problem)) {
    // The repack is one more compilation, and a direct variant may be another.
    std::vector<Candidate> real = form->adopt(device, shortlist(device, form->real(), std::max(limit - 2, 1)));
    if (real.empty()) return rank(device, problem, 1);
    const School best[] = {{1, is_any}};
    std::vector<Candidate> direct = to_candidates(rank_variants(device, problem, best));
    if (direct.front().estimate.time_us > hopeless * real.front().estimate.time_us) direct.clear();
    return with_direct(std::move(real), direct, limit);
  }
  constexpr int pool_per_place = 32;
  const int places = std::clamp(limit, 1, std::numeric_limits<int>::max() / pool_per_place);
  const std::vector<School> known = schools(device, problem);
  std::vector<School> wanted = {{pool_per_place * places, is_any}, {pool_per_place, fills_sms}};
  for (const School& school : known) wanted.push_back({pool_per_place * school.places, school.includes});
  if (is_packed(problem.b.type)) wanted.push_back({4 * pool_per_place, dequantises_leanly});
  const std::vector<Ranked> pool = rank_variants(device, problem, wanted);
  Picker picker(device, problem, pool, places);
  const std::vector<Ranked>& picked = picker.picked();

  // Some formats take more than a lean loop's instructions to dequantise at all.
  const bool can_be_lean = std::ranges::any_of(pool, dequantises_leanly);
  const auto pick_leading = [&](const auto& suits) {
    const double slowest_lean_us =
        (picked.empty() ? first_lean_slowdown : lean_slowdown) * pool.front().estimate.time_us;
    const auto lean = [&](const Ranked& ranked) {
      return is_lean(ranked) && ranked.estimate.time_us <= slowest_lean_us && suits(ranked);
    };
    return (can_be_lean && picker.pick(lean)) || picker.pick(suits);
  };
  // If the lean loops pass over the model's fastest, a card must still time it: fourth, or third if that is the last.
  const auto pick_fastest = [&] {
    const auto is_fastest = [&](const Ranked& one) { return one.estimate.time_us == pool.front().estimate.time_us; };
    if (std::ranges::none_of(picked, is_fastest)) picker.pick(is_fastest);
  };
  while (picked.size() < filling_place && pick_leading(is_any)) {
  }
  if (picker.compilations() == filling_place + 1) pick_fastest();
  const double slowest_filling_us = filling_slowdown * picked.front().estimate.time_us;
  if (std::ranges::none_of(picked, fills_sms)) {
    pick_leading(
        [&](const Ranked& ranked) { return fills_sms(ranked) && ranked.estimate.time_us <= slowest_filling_us; });
  }
  if (picked.size() == filling_place) pick_leading(is_any);
  pick_fastest();
  for (const School& school : known) {
    while (std::ranges::count_if(picked, school.includes) < school.places && picker.pick(school.includes)) {
    }
  }
  while (picker.pick(is_any)) {
  }
  picker.add_relaunches();
  return to_candidates(picked);
}

}  // namespace gemmtune::catalog
