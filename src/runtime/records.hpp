#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "db/database.hpp"
#include "runtime/settings.hpp"

namespace gemmtune::runtime {

// A stored record that can serve a problem.
struct Match {
  Record record;               // for another m, or lower alignments, unless `exact`
  std::vector<Entry> entries;  // our own kernels that can run `served`, best first; never empty
  Problem served;              // the problem that was asked for, with the record's alignments
  bool exact = false;
  bool shipped = false;  // from the library's own database
};

// How much a look-up may settle for.
struct Leniency {
  bool first_picks = true;      // a record that no search stands behind
  bool lower_alignment = true;  // an unaligned operand's kernel for an aligned one, where faster ones exist
};

// One device's records: the user's database, then the shipped one, and those that could not be saved.
class Records {
 public:
  Records(const Settings& settings, Device device);

  const Device& device() const { return device_; }

  // The record with exactly this key and the best origin.
  std::optional<Record> find(const Problem& problem, bool* shipped = nullptr);

  // The exact record if it passes the catalog's check, otherwise a nearby one whose binaries need no change.
  std::optional<Match> match(const Problem& problem, Leniency leniency);

  // False if it could not be written, and then serves this process only, or if one of its binaries is not on disk.
  bool save(const Record& record);
  // Tries the unsaved records again, then folds the journal.
  void flush();

 private:
  std::optional<Match> admit(Record record, const Problem& problem, Leniency leniency, bool shipped) const;

  bool write(const Record& record);
  bool has_binaries(const Record& record) const;

  const Device device_;
  const std::vector<std::string> folders_;
  db::Database user_;
  std::optional<db::Database> shipped_;
  std::mutex unsaved_mutex_;
  std::map<Problem, Record> unsaved_;
};

}  // namespace gemmtune::runtime
