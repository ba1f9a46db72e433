#include <filesystem>

#include "base/file.hpp"
#include "base/foreground.hpp"
#include "base/libraries.hpp"
#include "base/numbers.hpp"
#include "base/temporary_folder.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/run_summary.hpp"
#include "cli/search_path.hpp"
#include "cli/settings_flags.hpp"
#include "preload/tally.hpp"
#include "runtime/settings.hpp"

namespace gemmtune::cli {
namespace {

using Variables = std::map<std::string, std::string>;

// LD_PRELOAD has no way to write a space or a colon, so such a path gets a link in `folder`.
std::string preload_library(const TemporaryFolder& folder) {
  constexpr const char* name = "libgemmtune_preload.so";
  const std::string path = std::filesystem::path(own_folder()).parent_path() / "lib/gemmtune" / name;
  if (!std::filesystem::exists(path)) fail(GEMMTUNE_ERROR_INTERNAL, "the preload library {} is missing", path);
  if (path.find_first_of(" :") == std::string::npos) return path;
  std::filesystem::create_symlink(path, folder / name);
  return folder / name;
}

class Run : public Command {
 public:
  void declare(Flags& flags) override {
    flags = {
        {"command", "", &command_, "The program and its arguments, after --", true},
        {"--record", "FILE", &record_, "Append the problems that it calls to this file, with their counts"},
        {"--tune", "", &tune_, "Tune those problems once it has ended"},
        {"--take", "faster|all", &take_, "Take the calls that beat cuBLASLt, or all that a record serves (faster)"},
    };
    settings_.declare_database(flags);
    settings_.declare_base(flags);
    settings_.declare_search(flags);
  }

  int run() override {
    const std::vector<std::string> choices{"faster", "all"};
    const std::string& take = choices[parse_choice("--take", take_, choices) - 1];
    gemmtune_options options = settings_.options();
    if (!record_.empty()) options.record = record_.c_str();
    const runtime::Settings settings = runtime::read_settings(options);
    // A file that cannot be written is refused now, and not after the program's hours.
    if (!settings.record.empty()) FileLock{settings.record};
    return end_likewise(run_and_tune(settings, take));
  }

 private:
  // Paths are absolute, since the program may change its folder.
  Variables settings_as_variables(const runtime::Settings& settings) const {
    Variables variables;
    if (!settings.db_is_default) variables["GEMMTUNE_DB"] = settings.db;
    if (!settings.base_db.empty()) variables["GEMMTUNE_BASE_DB"] = settings.base_db;
    if (!settings_.log.empty()) variables["GEMMTUNE_LOG"] = settings_.log;
    return variables;
  }

  Ending run_and_tune(const runtime::Settings& settings, const std::string& take) const {
    const TemporaryFolder folder;
    const std::string tally = folder / "tally";
    const std::string recording = settings.record.empty() && tune_ ? folder / "problems.jsonl" : settings.record;
    write_file(tally, std::string(sizeof(preload::Tally), '\0'));

    Variables variables = settings_as_variables(settings);
    variables["LD_PRELOAD"] = in_front_of("LD_PRELOAD", preload_library(folder));
    // A program built with AddressSanitizer would refuse to start behind another library.
    variables["ASAN_OPTIONS"] = in_front_of("ASAN_OPTIONS", "verify_asan_link_order=0");
    variables[preload::take_variable] = take;
    variables[preload::tally_variable] = tally;
    if (!recording.empty()) variables["GEMMTUNE_RECORD"] = recording;
    const Ending ending = run_in_foreground({command_, variables});

    print_note(run_summary(read_file(tally).value_or(""), tune_));
    if (tune_) tune(settings, recording);
    return ending;
  }

  // Its failure does not change the exit status, which is the program's.
  void tune(const runtime::Settings& settings, const std::string& recording) const {
    if (stamp_of(recording).bytes == 0) return print_note("gemmtune: there is no problem to tune.");
    std::vector<std::string> command{own_folder() + "/gemmtune", "tune", recording};
    if (!settings_.effort.empty()) command.push_back("--effort=" + settings_.effort);
    if (settings_.budget_ms) command.push_back(format("--budget-ms={}", *settings_.budget_ms));
    const Ending tuning = run_in_foreground({command, settings_as_variables(settings), true});
    if (tuning.status != 0) print_note("gemmtune: not every problem was tuned. The finished ones are stored.");
  }

  std::vector<std::string> command_;
  std::string record_, take_ = "faster";
  bool tune_ = false;
  SettingsFlags settings_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace gemmtune::cli
