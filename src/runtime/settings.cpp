#include "runtime/settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/libraries.hpp"
#include "base/log.hpp"
#include "base/numbers.hpp"
#include "store/folder.hpp"

namespace gemmtune::runtime {
namespace {

using Choices = std::vector<std::string>;

Choices effort_names() {
  Choices names;
  for (const Named<Effort>& effort : all<Effort>()) names.emplace_back(effort.name);
  return names;
}

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::string text_setting(const char* given, const char* variable) {
  return given != nullptr && given[0] != '\0' ? given : environment(variable);
}

// 0 if neither the field nor the variable is set.
int choice_setting(std::string_view field, int given, const char* variable, const Choices& choices) {
  if (given < 0 || given > std::ssize(choices)) {
    invalid("{} is {}, but must be 0 for the default, or from 1 to {} for {}", field, given, choices.size(),
            join(choices, ", "));
  }
  if (given != 0) return given;
  const std::string text = environment(variable);
  return trim(text).empty() ? 0 : parse_choice(variable, text, choices);
}

bool switch_setting(std::string_view field, int given, const char* variable) {
  const std::string word = lower(trim(environment(variable)));
  if (given == 0 && (word == "1" || word == "true" || word == "yes")) return true;
  if (given == 0 && (word == "0" || word == "false" || word == "no")) return false;
  return choice_setting(field, given, variable, Choices{"on", "off"}) != GEMMTUNE_SWITCH_OFF;
}

std::optional<int64_t> number_setting(int64_t given, const char* variable) {
  if (given != 0) return given;
  const std::string text(trim(environment(variable)));
  if (text.empty()) return std::nullopt;
  if (const auto value = try_parse_number<int64_t>(text)) return value;
  invalid("{} is \"{}\", but must be a whole number", variable, text);
}

std::optional<int64_t> bytes_setting(int64_t given, const char* variable) {
  const std::string text(trim(environment(variable)));
  if (given != 0 || text.empty() || text.starts_with('-')) return number_setting(given, variable);
  return parse_bytes(variable, text);
}

std::string default_db() {
  if (const std::string cache = environment("XDG_CACHE_HOME"); !cache.empty()) return cache + "/gemmtune";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/gemmtune";
  invalid("db is not set, and neither is GEMMTUNE_DB, XDG_CACHE_HOME or HOME, but one must name the database's folder");
}

// So that a later change of directory moves nothing.
std::string absolute(const std::string& path) { return path.empty() ? path : std::filesystem::absolute(path).string(); }

}  // namespace

Settings read_settings(const gemmtune_options& options) {
  if (const std::string level = text_setting(options.log, "GEMMTUNE_LOG"); !level.empty()) log::set_level(level);
  Settings settings;
  const std::string db = text_setting(options.db, "GEMMTUNE_DB");
  settings.db = absolute(db.empty() ? default_db() : db);
  settings.db_is_default = db.empty();
  settings.base_db = absolute(text_setting(options.base_db, "GEMMTUNE_BASE_DB"));
  if (!settings.base_db.empty()) store::require_database(settings.base_db, "base_db (GEMMTUNE_BASE_DB)");
  settings.shipped_db = own_folder() + "/../share/gemmtune/tuning_db";
  settings.device = options.device != nullptr ? options.device : "";
  settings.nvrtc = text_setting(options.nvrtc, "GEMMTUNE_NVRTC");
  if (lower(trim(settings.nvrtc)) == "none") settings.nvrtc = "none";
  settings.record = absolute(text_setting(options.record, "GEMMTUNE_RECORD"));
  if (const int number = choice_setting("on_miss", options.on_miss, "GEMMTUNE_ON_MISS",
                                        {"tune", "predict", "require", "fallback", "background"})) {
    settings.on_miss = static_cast<OnMiss>(number);
  }
  if (const int number = choice_setting("effort", options.effort, "GEMMTUNE_EFFORT", effort_names())) {
    settings.effort = static_cast<Effort>(number);
  }
  settings.budget_ms = number_setting(options.budget_ms, "GEMMTUNE_BUDGET_MS").value_or(0);
  if (settings.budget_ms < 0)
    invalid("budget_ms (GEMMTUNE_BUDGET_MS) is {}, but must not be negative", settings.budget_ms);
  settings.workspace_bytes = std::max<int64_t>(
      0, bytes_setting(options.workspace_bytes, "GEMMTUNE_WORKSPACE_BYTES").value_or(default_workspace_bytes));
  settings.background_bytes = in_range("background_bytes (GEMMTUNE_BACKGROUND_BYTES)",
                                       bytes_setting(options.background_bytes, "GEMMTUNE_BACKGROUND_BYTES"), 1,
                                       int64_t{1} << 50, settings.background_bytes);
  settings.cublaslt = switch_setting("cublaslt", options.cublaslt, "GEMMTUNE_CUBLASLT");
  if (options.ordinal < 0) invalid("ordinal is {}, but must not be negative", options.ordinal);
  settings.ordinal = options.ordinal;
  settings.progress = options.progress;
  settings.progress_data = options.progress_data;
  return settings;
}

}  // namespace gemmtune::runtime
