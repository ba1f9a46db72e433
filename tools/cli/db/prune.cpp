#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "cli/db/folder.hpp"
#include "cli/output.hpp"
#include "cli/workload_flags.hpp"
#include "jit/binary.hpp"
#include "model/nearness.hpp"

namespace gemmtune::cli {
namespace {

// A younger temporary file may belong to a writer that is still alive.
constexpr std::chrono::hours abandoned_after{1};

class Prune : public Command {
 public:
  void declare(Flags& flags) override {
    flags = {{"--predicted", "", &predicted_, "Also remove predicted records"},
             {"--emulated", "", &emulated_, "Also remove emulated records"},
             {"--stale", "", &stale_, "Also remove records whose kernel has changed since they were timed"},
             {"--dry-run", "", &dry_run_, "Only count what would be removed"}};
    declare_optional(keep_, flags, "--keep", "Also remove records that serve no problem of this file or shape");
    settings_.declare_database(flags);
  }

  int run() override {
    folder_ = database_folder(settings_);
    if (!keep_.inputs.empty()) {
      const workload::Workload workload = keep_.read();
      if (workload.unreadable > 0) {
        invalid("--keep has unreadable lines, whose records would be removed: {}", summary(workload));
      }
      for (const workload::Item& item : workload.items)
        wanted_.emplace(std::pair(item.problem.n, item.problem.k), item);
    }
    std::vector<std::string> faults;
    for (db::Table& table : open_existing(folder_)) {
      if (!table.refused()) prune_records(table);
      if (table.refused()) {
        faults.push_back(format("{}; no compiled kernel is removed, since it may name any", table.faults().front()));
      }
    }
    // Whoever mends the copy of a faulty file by hand will want its kernels.
    if (faults.empty() && repaired_ == 0) prune_binaries(faults);
    if (repaired_ > 0 && !dry_run_)
      print_note("Each faulty file has a copy that ends in .damaged. Its kernels stay until the next prune.");
    for (const std::string& folder : {folder_, folder_ + "/kernels"}) remove_abandoned(folder);
    if (json) {
      print_json({{"records_kept", kept_},
                  {"records_removed", removed_},
                  {"faults_repaired", repaired_},
                  {"binaries_removed", binaries_removed_},
                  {"bytes_removed", bytes_removed_},
                  {"dry_run", dry_run_},
                  {"faults", faults}});
    } else {
      print_line(format("{} {} and {} ({}), and {} {}; {} kept", dry_run_ ? "would remove" : "removed",
                        counted(removed_, "record"), counted(binaries_removed_, "compiled kernel"),
                        byte_size(double(bytes_removed_)), dry_run_ ? "repair" : "repaired",
                        counted(repaired_, "fault"), counted(kept_, "record")));
    }
    return report_faults(faults);
  }

 private:
  bool is_wanted(const Problem& stored) const {
    const auto [first, last] = wanted_.equal_range({stored.n, stored.k});
    return wanted_.empty() || std::any_of(first, last, [&stored](const auto& entry) {
             const workload::Item& item = entry.second;
             Problem problem = item.problem;
             // A file states no settings, and a range stands for every m in it.
             problem.workspace_bytes = stored.workspace_bytes;
             problem.cublaslt = stored.cublaslt;
             if (item.first_m != 0) problem.m = std::clamp(stored.m, item.first_m, problem.m);
             return may_serve(stored, problem);
           });
  }

  void prune_records(db::Table& table) {
    const auto keep = [this](const Record& record) {
      const bool kept = !(predicted_ && record.origin == Origin::predicted) &&
                        !(emulated_ && record.origin == Origin::emulated) && !(stale_ && is_stale(record)) &&
                        is_wanted(record.problem);
      ++(kept ? kept_ : removed_);
      if (kept) {
        for (std::string& hash : binaries(record)) named_.insert(std::move(hash));
      }
      return kept;
    };
    if (dry_run_) {
      table.for_each(keep);
      repaired_ += std::ssize(table.faults());
    } else {
      repaired_ += table.prune(keep);
    }
  }

  void prune_binaries(std::vector<std::string>& faults) {
    std::set<std::string> left;
    for (const std::string& hash : jit::list_binaries(folder_)) {
      try {
        if (named_.contains(hash) && jit::read_binary(folder_, hash)) left.insert(hash);
      } catch (const jit::DamagedBinary& error) {
        print_note(error.what());
      } catch (const Error& error) {
        faults.emplace_back(error.what());
        left.insert(hash);
      }
      if (left.contains(hash)) continue;
      remove(jit::binary_path(folder_, hash));
      ++binaries_removed_;
    }
    for (const std::string& key : jit::list_references(folder_)) {
      if (!left.contains(jit::read_reference(folder_, key).value_or(""))) remove(jit::reference_path(folder_, key));
    }
  }

  void remove_abandoned(const std::string& folder) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    for (const std::string& name : list_folder(folder)) {
      const std::string path = format("{}/{}", folder, name);
      if (is_temporary(name) && now - std::chrono::nanoseconds(stamp_of(path).modified_ns) > abandoned_after)
        remove(path);
    }
  }

  void remove(const std::string& path) {
    bytes_removed_ += stamp_of(path).bytes;
    if (!dry_run_) remove_file(path);
  }

  SettingsFlags settings_;
  WorkloadFlags keep_;
  bool predicted_ = false, emulated_ = false, stale_ = false, dry_run_ = false;
  std::string folder_;
  std::multimap<std::pair<int64_t, int64_t>, workload::Item> wanted_;  // by n and k
  std::set<std::string> named_;                                        // the binaries of the records that are kept
  int64_t kept_ = 0, removed_ = 0, repaired_ = 0, binaries_removed_ = 0, bytes_removed_ = 0;
};

}  // namespace

std::unique_ptr<Command> db_prune_command() { return std::make_unique<Prune>(); }

}  // namespace gemmtune::cli
