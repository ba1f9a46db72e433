#include <nlohmann/json.hpp>
#include <tuple>

#include "base/error.hpp"
#include "cli/db/folder.hpp"
#include "cli/output.hpp"
#include "jit/binary.hpp"

namespace gemmtune::cli {
namespace {

bool outranks(const Record& first, const Record& second) {
  const auto standing = [](const Record& record) {
    return std::tuple(record.origin, !is_stale(record), !record.partial, -record.best.time_us);
  };
  return standing(first) > standing(second);
}

class Merge : public Command {
 public:
  void declare(Flags& flags) override {
    flags.push_back({"source", "", &sources_, "The database folders to merge into --db", true});
    settings_.declare_database(flags);
  }

  int run() override {
    folder_ = database_folder(settings_);
    for (const std::string& source : sources_) {
      if (!is_folder(source)) invalid("a source is \"{}\", but must be a database folder", source);
    }
    make_folders(folder_);
    for (const std::string& source : sources_) {
      // Binaries first, so that no reader finds a record without them.
      copy_binaries(source);
      copy_records(source);
    }
    if (json) {
      print_json({{"records_merged", merged_}, {"binaries_merged", binaries_}, {"faults", faults_}});
    } else {
      print_line(format("{} and {} merged into {}", counted(merged_, "record"), counted(binaries_, "compiled kernel"),
                        folder_));
    }
    return report_faults(faults_);
  }

 private:
  // One file that cannot be copied stops no other.
  template <class Copy>
  void attempt(const Copy& copy) {
    try {
      copy();
    } catch (const Error& error) {
      faults_.emplace_back(error.what());
    }
  }

  void copy_binaries(const std::string& source) {
    for (const std::string& hash : jit::list_binaries(source)) {
      if (jit::has_binary(folder_, hash)) continue;
      attempt([&] {
        if (const auto binary = jit::read_binary(source, hash)) jit::write_binary(folder_, *binary);
        ++binaries_;
      });
    }
    for (const std::string& key : jit::list_references(source)) {
      attempt([&] {
        const auto theirs = jit::read_reference(source, key), ours = jit::read_reference(folder_, key);
        if (theirs && (!ours || *theirs < *ours)) jit::write_reference(folder_, key, *theirs);
      });
    }
  }

  void copy_records(const std::string& source) {
    std::vector<db::Table> tables = db::open_tables(source);
    for (db::Table& table : tables) {
      if (table.refused() || !table.device()) continue;
      attempt([&] { merged_ += db::Table(folder_, table.name()).merge(table, outranks); });
    }
    for (std::string& fault : faults_of(tables)) faults_.push_back(std::move(fault));
  }

  SettingsFlags settings_;
  std::vector<std::string> sources_, faults_;
  std::string folder_;
  int64_t merged_ = 0, binaries_ = 0;
};

}  // namespace

std::unique_ptr<Command> db_merge_command() { return std::make_unique<Merge>(); }

}  // namespace gemmtune::cli
