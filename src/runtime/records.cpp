#include "runtime/records.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "catalog/catalog.hpp"
#include "jit/binary.hpp"
#include "model/nearness.hpp"
#include "tune/shortlist.hpp"

namespace gemmtune::runtime {
namespace {

bool same_sources(const Recipe& first, const Recipe& second) {
  return std::equal(first.steps.begin(), first.steps.end(), second.steps.begin(), second.steps.end(),
                    [](const Step& one, const Step& other) { return one.source.text == other.source.text; });
}

}  // namespace

Records::Records(const Settings& settings, Device device)
    : device_(std::move(device)), folders_{settings.db, settings.shipped_db}, user_(settings.db, device_) {
  if (!settings.shipped_db.empty()) shipped_.emplace(settings.shipped_db, device_);
}

std::optional<Record> Records::find(const Problem& problem, bool* shipped) {
  std::optional<Record> found = user_.find(problem);
  {
    const std::lock_guard lock(unsaved_mutex_);
    const auto kept = unsaved_.find(problem);
    if (kept != unsaved_.end() && (!found || kept->second.origin >= found->origin)) found = kept->second;
  }
  if (!shipped_ || (found && found->origin != Origin::predicted)) return found;
  std::optional<Record> ours = shipped_->find(problem);
  if (!ours || (found && ours->origin == Origin::predicted)) return found;
  if (shipped != nullptr) *shipped = true;
  return ours;
}

std::optional<Match> Records::admit(Record record, const Problem& problem, Leniency leniency, bool shipped) const {
  if (!leniency.first_picks && record.origin == Origin::predicted && record.partial) return std::nullopt;
  Match match{.served = record.problem, .exact = record.problem == problem, .shipped = shipped};
  match.served.m = problem.m;
  for (const auto alignment : alignments) {
    const bool lowered = problem.*alignment == max_alignment && record.problem.*alignment < max_alignment;
    if (lowered && !leniency.lower_alignment) return std::nullopt;
  }
  std::vector<const Entry*> candidates = entries(record);
  if (record.fallback) std::rotate(candidates.begin(), candidates.end() - 1, candidates.end());
  for (const Entry* entry : candidates) {
    const Variant& variant = entry->variant;
    if (variant.kernel == gpu::cublaslt_kernel || tune::is_listed(record.failed, variant)) continue;
    if (const auto reason = catalog::check(device_, record.problem, variant)) {
      log::warn("{}: the stored {} is ignored: {}", describe(record.problem), describe(variant), *reason);
      continue;
    }
    if (match.served != record.problem && (catalog::check(device_, match.served, variant) ||
                                           !same_sources(catalog::recipe(device_, match.served, variant),
                                                         catalog::recipe(device_, record.problem, variant)))) {
      continue;
    }
    match.entries.push_back(*entry);
  }
  if (match.entries.empty()) return std::nullopt;
  match.record = std::move(record);
  return match;
}

std::optional<Match> Records::match(const Problem& problem, Leniency leniency) {
  bool shipped = false;
  if (std::optional<Record> exact = find(problem, &shipped)) {
    if (auto found = admit(std::move(*exact), problem, leniency, shipped)) return found;
  }
  for (db::Database* database : {&user_, shipped_ ? &*shipped_ : nullptr}) {
    if (database == nullptr) continue;
    for (Record& record : database->nearby(problem)) {
      if (auto found = admit(std::move(record), problem, leniency, database != &user_)) return found;
    }
  }
  return std::nullopt;
}

bool Records::write(const Record& record) {
  bool written = true;
  try {
    user_.save(record);
  } catch (const Error& error) {
    log::error("the record for {} is not saved: {}", describe(record.problem), error.what());
    written = false;
  }
  const std::lock_guard lock(unsaved_mutex_);
  unsaved_.erase(record.problem);
  if (!written) unsaved_.emplace(record.problem, record);
  return written;
}

// A disk that is nearly full takes a record's line, but not its kernels.
bool Records::has_binaries(const Record& record) const {
  for (const std::string& hash : binaries(record)) {
    const auto holds = [&hash](const std::string& db) { return stamp_of(jit::binary_path(db, hash)).bytes > 0; };
    if (std::any_of(folders_.begin(), folders_.end(), holds)) continue;
    log::error("the record for {} is saved without its kernel {}", describe(record.problem), hash);
    return false;
  }
  return true;
}

bool Records::save(const Record& record) { return write(record) && has_binaries(record); }

void Records::flush() {
  std::unique_lock lock(unsaved_mutex_);
  const std::map<Problem, Record> unsaved = unsaved_;
  lock.unlock();
  for (const auto& [problem, record] : unsaved) {
    if (!write(record)) break;
  }
  user_.flush();
}

}  // namespace gemmtune::runtime
