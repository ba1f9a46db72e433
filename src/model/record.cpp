#include "model/record.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace gemmtune {
namespace {

constexpr double longest_time_us = 1e15;

void check_time(std::string_view field, double time_us) {
  if (!(time_us >= 0 && time_us <= longest_time_us)) invalid("{} is {}, but must be from 0 to 1e15", field, time_us);
}

}  // namespace

Entry unbuilt(Entry entry) {
  entry.binaries.clear();
  return entry;
}

bool is_listed(const std::vector<Failure>& failures, const Variant& variant) {
  return std::ranges::find(failures, variant, &Failure::variant) != failures.end();
}

std::vector<const Entry*> entries(const Record& record) {
  std::vector<const Entry*> all{&record.best};
  for (const Entry& entry : record.runners_up) all.push_back(&entry);
  if (record.fallback) all.push_back(&*record.fallback);
  return all;
}

std::vector<std::string> binaries(const Record& record) {
  std::vector<std::string> hashes;
  for (const Entry* entry : entries(record))
    hashes.insert(hashes.end(), entry->binaries.begin(), entry->binaries.end());
  if (record.any_size) hashes.insert(hashes.end(), record.any_size->binaries.begin(), record.any_size->binaries.end());
  for (const auto& [kernel, hash] : record.verification) hashes.push_back(hash);
  std::sort(hashes.begin(), hashes.end());
  hashes.erase(std::unique(hashes.begin(), hashes.end()), hashes.end());
  return hashes;
}

void validate(const Record& record) {
  for (const Entry* entry : entries(record)) {
    check_time("time_us", entry->time_us);
    check_time("spread_us", entry->spread_us);
  }
  if (record.best.time_us == 0) invalid("time_us is 0, but must be positive");
  if (record.cublaslt) check_time("cuBLASLt's time_us", record.cublaslt->time_us);
  // A hash becomes part of a path.
  for (const std::string& hash : binaries(record)) {
    if (!is_hash(hash)) {
      invalid("a binary is named \"{:.80}\", but must be named by 32 lower-case hexadecimal digits", hash);
    }
  }
}

}  // namespace gemmtune
