#include "cli/db/folder.hpp"

#include "base/error.hpp"
#include "catalog/catalog.hpp"
#include "cli/output.hpp"
#include "gpu/cublaslt.hpp"
#include "runtime/settings.hpp"

namespace gemmtune::cli {

void declare_optional(WorkloadFlags& workload, Flags& flags, const std::string& name, const std::string& help) {
  const size_t inputs = flags.size();
  workload.declare(flags);
  flags[inputs] = {name, "FILE", &workload.inputs, help};
}

std::string database_folder(const SettingsFlags& settings) { return runtime::read_settings(settings.options()).db; }

std::vector<db::Table> open_existing(const std::string& folder, std::string_view device) {
  if (!is_folder(folder)) invalid("the database is \"{}\", but there is no such folder", folder);
  std::vector<db::Table> tables = db::open_tables(folder);
  if (device.empty()) return tables;
  std::erase_if(tables, [device](const db::Table& table) { return device_id(table) != device; });
  if (tables.empty()) registry_device(device);  // refuses a misspelt id
  return tables;
}

std::string device_id(const db::Table& table) { return table.device() ? table.device()->id : table.name(); }

const Device* card_of(const db::Table& table) {
  for (const Device& card : registry()) {
    if (table.device() && table.device()->id == card.id && table.device()->sms == card.sms) return &card;
  }
  return nullptr;
}

bool is_stale(const Record& record) {
  const std::string& kernel = record.best.variant.kernel;
  if (kernel == gpu::cublaslt_kernel) return false;
  static std::map<std::string, std::string> revisions;  // each is a hash of the kernel's whole source
  const auto [known, is_new] = revisions.try_emplace(kernel);
  if (is_new) known->second = catalog::revision(kernel);
  return known->second.empty() || record.best.revision != known->second;
}

std::string origin_text(const Record& record) {
  return format("{}{}{}", name(record.origin), is_stale(record) ? ", stale" : "", record.partial ? ", partial" : "");
}

std::vector<std::string> faults_of(const std::vector<db::Table>& tables) {
  std::vector<std::string> faults;
  for (const db::Table& table : tables) {
    for (std::string& fault : table.faults()) faults.push_back(std::move(fault));
  }
  return faults;
}

int report_faults(const std::vector<std::string>& faults) {
  constexpr size_t most_shown = 20;
  for (size_t index = 0; index < std::min(faults.size(), most_shown); ++index) print_note(faults[index]);
  if (faults.size() > most_shown) print_note(format("... and {} more", faults.size() - most_shown));
  return faults.empty() ? exit_success : exit_failure;
}

}  // namespace gemmtune::cli
