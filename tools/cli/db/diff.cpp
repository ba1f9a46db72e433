#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "cli/db/folder.hpp"
#include "cli/output.hpp"
#include "cli/variant_text.hpp"
#include "model/json.hpp"

namespace gemmtune::cli {
namespace {

constexpr double default_threshold_percent = 5;
constexpr const char* kinds[] = {"slower", "faster", "variant", "origin", "added", "removed", "same"};

db::Table* table_named(std::vector<db::Table>& tables, const std::string& name) {
  const auto found = std::ranges::find(tables, name, &db::Table::name);
  return found == tables.end() ? nullptr : &*found;
}

Json side_json(const Record& record) {
  return {{"origin", name(record.origin)}, {"variant", as_json(record.best.variant)}, {"time_us", record.best.time_us}};
}

class Diff : public Command {
 public:
  void declare(Flags& flags) override {
    flags = {{"old", "", &old_folder_, "The database folder to compare with", true},
             {"new", "", &new_folder_, "The newer folder (--db)"},
             {"--threshold", "PERCENT", &threshold_, "Exit with 1 if a time has grown by more than this (5)"}};
    settings_.declare_database(flags);
  }

  int run() override {
    if (threshold_.value_or(0) < 0) invalid("--threshold is {}, but must not be negative", *threshold_);
    auto old_tables = open_existing(old_folder_);
    auto new_tables = open_existing(new_folder_.empty() ? database_folder(settings_) : new_folder_);
    for (db::Table& table : new_tables) {
      db::Table* old_table = table_named(old_tables, table.name());
      table.for_each([&](const Record& record) {
        add(table, old_table != nullptr ? old_table->find(record.problem) : std::nullopt, record);
      });
    }
    for (db::Table& table : old_tables) {
      db::Table* new_table = table_named(new_tables, table.name());
      table.for_each([&](const Record& record) {
        if (new_table == nullptr || !new_table->find(record.problem)) add(table, record, std::nullopt);
      });
    }
    std::vector<std::string> faults = faults_of(old_tables);
    for (std::string& fault : faults_of(new_tables)) faults.push_back(std::move(fault));
    print(faults);
    const int status = report_faults(faults);
    return counts_["slower"] > 0 ? exit_failure : status;
  }

 private:
  // Times of different origins say nothing about each other.
  std::string kind_of(const std::optional<Record>& old, const std::optional<Record>& now) const {
    if (!old || !now) return now ? "added" : "removed";
    if (old->origin != now->origin) return "origin";
    const double limit = 1 + threshold_.value_or(default_threshold_percent) / 100;
    if (now->best.time_us > old->best.time_us * limit) return "slower";
    if (old->best.time_us > now->best.time_us * limit) return "faster";
    return old->best.variant == now->best.variant ? "same" : "variant";
  }

  void add(const db::Table& table, const std::optional<Record>& old, const std::optional<Record>& now) {
    const std::string kind = kind_of(old, now);
    ++counts_[kind];
    if (kind == "same") return;
    const Record& latest = now ? *now : *old;
    const bool comparable = old && now && kind != "origin";
    const double percent = comparable ? 100 * (now->best.time_us / old->best.time_us - 1) : 0;
    if (json) {
      Json& change = changes_.emplace_back(Json{{"device", device_id(table)},
                                                {"file", table.file_name()},
                                                {"problem", as_json(latest.problem)},
                                                {"change", kind}});
      if (old) change["old"] = side_json(*old);
      if (now) change["new"] = side_json(*now);
      if (comparable) change["change_percent"] = percent;
      return;
    }
    const auto time = [](const std::optional<Record>& record) {
      return record ? format("{} {}", significant(record->best.time_us), name(record->origin)) : "";
    };
    table_.add({kind, table.name(), problem_summary(latest.problem), layout_names(latest.problem.layout), time(old),
                time(now), comparable ? format("{:+.1f}%", percent) : "", variant_summary(latest.best.variant)});
  }

  void print(const std::vector<std::string>& faults) {
    Json result = {{"threshold_percent", threshold_.value_or(default_threshold_percent)}};
    std::vector<std::string> totals;
    bool changed = false;
    for (const std::string kind : kinds) {
      result["counts"][kind] = counts_[kind];
      const bool names_a_field = kind == "variant" || kind == "origin";
      totals.push_back(format("{} {}{}", counts_[kind], names_a_field ? "with another " : "", kind));
      changed |= kind != "same" && counts_[kind] > 0;
    }
    result["changes"] = std::move(changes_);
    result["faults"] = faults;
    if (json) return print_json(result);
    if (changed) print_line(table_.text());
    print_line(join(totals, ", "));
  }

  SettingsFlags settings_;
  std::string old_folder_, new_folder_;
  std::optional<double> threshold_;
  std::map<std::string, int64_t> counts_;
  Json changes_ = Json::array();
  Table table_{{"change", "device", "problem", "layout", ">old us", ">new us", ">by", "variant"}};
};

}  // namespace

std::unique_ptr<Command> db_diff_command() { return std::make_unique<Diff>(); }

}  // namespace gemmtune::cli
