#include "cli/settings_flags.hpp"

#include <limits>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/numbers.hpp"
#include "model/device_description.hpp"
#include "model/record.hpp"
#include "workload/lines.hpp"

namespace gemmtune::cli {
namespace {

constexpr const char* device_help =
    "A card from `gemmtune devices`, or a file from `gemmtune probe --json`; no GPU is used";

void add(Flags& flags, Flag flag) {
  flag.heading = "Settings";
  flags.push_back(std::move(flag));
}

const char* or_null(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

void SettingsFlags::declare_database(Flags& flags) {
  add(flags, {"--db", "DIR", &db, "The database folder (GEMMTUNE_DB, else ~/.cache/gemmtune)"});
  add(flags, {"--log", "LEVEL", &log, "Log to stderr: off error warn info debug trace (GEMMTUNE_LOG)"});
}

void SettingsFlags::declare_base(Flags& flags) {
  add(flags, {"--base-db", "DIR", &base_db,
              "A database folder that is read under --db, and never written (GEMMTUNE_BASE_DB)"});
}

void SettingsFlags::declare_device(Flags& flags) {
  add(flags, {"--device", "ID", &device, device_help});
  add(flags, {"--gpu", "N", &gpu, "The GPU to use, counting from 0"});
}

void SettingsFlags::declare_devices(Flags& flags) {
  const size_t first = flags.size();
  declare_device(flags);
  flags[first].target = &devices;
  flags[first].help += ". Repeat it for several";
}

std::vector<SettingsFlags> SettingsFlags::for_each_device() const {
  std::vector<SettingsFlags> each;
  for (const std::string& given : devices) {
    const bool is_list = given.find(',') != std::string::npos && stamp_of(given) == FileStamp{};
    for (const std::string_view name : is_list ? workload::split(given, ',') : std::vector<std::string_view>{given}) {
      if (name.empty()) invalid("--device is \"{}\", but must name cards", given);
      // A misspelt card is refused before any work is done for the others.
      described_device(std::string(name));
      each.emplace_back(*this).device = name;
    }
  }
  return each.empty() ? std::vector{*this} : each;
}

void SettingsFlags::declare_key(Flags& flags) {
  add(flags, {"--workspace-bytes", "BYTES", &workspace_bytes,
              "The most workspace a kernel may need (GEMMTUNE_WORKSPACE_BYTES, else 256 MiB)"});
  add(flags, {"--cublaslt", "on|off", &cublaslt, "Whether cuBLASLt may be the winner (GEMMTUNE_CUBLASLT, else on)"});
}

void SettingsFlags::declare_compiler(Flags& flags) {
  add(flags, {"--nvrtc", "PATH", &nvrtc, "The NVRTC library, or none (GEMMTUNE_NVRTC, else searched for)"});
}

void SettingsFlags::declare_search(Flags& flags) {
  add(flags, {"--effort", "E", &effort, "quick, normal or exhaustive (GEMMTUNE_EFFORT, else normal)"});
  add(flags, {"--budget-ms", "MS", &budget_ms, "Time for tuning one problem (GEMMTUNE_BUDGET_MS, else by effort)"});
}

void SettingsFlags::declare_all(Flags& flags, bool several_devices) {
  several_devices ? declare_devices(flags) : declare_device(flags);
  declare_database(flags);
  declare_base(flags);
  declare_search(flags);
  declare_key(flags);
  declare_compiler(flags);
}

gemmtune_options SettingsFlags::options() const {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  if (gpu && !device.empty()) invalid("--gpu and --device are both given, but --device uses no GPU");
  gemmtune_options options = GEMMTUNE_OPTIONS_INIT;
  options.db = or_null(db);
  options.base_db = or_null(base_db);
  options.device = or_null(device);
  options.nvrtc = or_null(nvrtc);
  options.log = or_null(log);
  if (!effort.empty()) options.effort = static_cast<int32_t>(parse<Effort>("--effort", effort));
  if (!cublaslt.empty()) options.cublaslt = parse_choice("--cublaslt", cublaslt, {"on", "off"});
  options.budget_ms = in_range("--budget-ms", budget_ms, 1, most, 0);
  // The C options keep 0 for the default, and say "none" with a negative number.
  options.workspace_bytes =
      workspace_bytes == 0 ? -1 : in_range("--workspace-bytes", workspace_bytes, 0, int64_t{1} << 40, 0);
  options.ordinal = static_cast<int32_t>(in_range("--gpu", gpu, 0, most, 0));
  return options;
}

}  // namespace gemmtune::cli
