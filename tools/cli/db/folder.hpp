// What the commands that work on a whole database folder have in common.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/settings_flags.hpp"
#include "cli/workload_flags.hpp"
#include "db/table.hpp"
#include "model/device.hpp"

namespace gemmtune::cli {

// Declares the workload's files and shapes as the values of an optional flag.
void declare_optional(WorkloadFlags& workload, Flags& flags, const std::string& name, const std::string& help);

// --db, or its default.
std::string database_folder(const SettingsFlags& settings);

// Throws if there is no such folder. A `device` id keeps only its tables.
std::vector<db::Table> open_existing(const std::string& folder, std::string_view device = {});

// Its file's name stands in if no header could be read.
std::string device_id(const db::Table& table);

// The registry's card that the table is for. Null for any other, such as a MIG slice.
const Device* card_of(const db::Table& table);

// Whether the kernel's source has changed since the record's time was taken.
bool is_stale(const Record& record);

// Such as "measured" or "measured, stale".
std::string origin_text(const Record& record);

// Of every table, for the records read so far.
std::vector<std::string> faults_of(const std::vector<db::Table>& tables);

// Prints them on stderr, and returns the exit status that they call for.
int report_faults(const std::vector<std::string>& faults);

}  // namespace gemmtune::cli
