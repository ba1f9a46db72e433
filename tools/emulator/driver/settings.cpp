#include "driver/settings.h"

#include <charconv>
#include <cstdlib>

#include "fault.h"

namespace emulator {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv((std::string("GEMMTUNE_EMULATOR_") + name).c_str());
  return value ? value : "";
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    const size_t first = text.find_first_not_of(' ', start);
    if (first < end) parts.push_back(text.substr(first, text.find_last_not_of(' ', end - 1) + 1 - first));
    start = end + 1;
  }
  return parts;
}

uint64_t number(const char* name, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size() && value >= least && value <= most) return value;
  throw Fault{0, format("GEMMTUNE_EMULATOR_%s holds '%s', which is not a whole number from %lu to %lu", name,
                        text.c_str(), least, most)};
}

uint64_t number_or(const char* name, uint64_t fallback, uint64_t least, uint64_t most) {
  return variable(name).empty() ? fallback : number(name, variable(name), least, most);
}

Injection parse_injection(std::string item) {
  static constexpr std::pair<std::string_view, Injection::Kind> prefixes[] = {{"missing:", Injection::missing},
                                                                              {"trap:", Injection::trap},
                                                                              {"hang:", Injection::hang},
                                                                              {"skip:", Injection::skip}};
  for (const auto& [prefix, kind] : prefixes) {
    if (item.starts_with(prefix) && item.size() > prefix.size()) return {kind, item.substr(prefix.size())};
  }
  if (!item.starts_with("call:") && !item.starts_with("cu")) {
    throw Fault{0, "GEMMTUNE_EMULATOR_FAIL holds '" + item +
                       "', which is none of call:N[=CODE], cuName[:N][=CODE], "
                       "missing:cuName, trap:TEXT, hang:TEXT and skip:TEXT"};
  }
  Injection injection;
  if (const size_t at = item.find('='); at != std::string::npos) {
    injection.code = int(number("FAIL", item.substr(at + 1), 1, 999));
    item.resize(at);
  }
  if (const size_t at = item.find(':'); at != std::string::npos) {
    injection.index = number("FAIL", item.substr(at + 1), 1, UINT64_MAX);
    item.resize(at);
  }
  if (item != "call") injection.text = item;
  return injection;
}

}  // namespace

std::vector<Injection> parse_injections(const std::string& items) {
  std::vector<Injection> injections;
  for (const std::string& item : split(items, ';')) injections.push_back(parse_injection(item));
  return injections;
}

Settings read_settings() {
  Settings settings;
  try {
    const std::string ids = variable("DEVICE");
    for (const std::string& id : split(ids.empty() ? "h100-sxm" : ids, ',')) {
      Card& card = settings.cards.emplace_back(find_card(id));
      card.sms = int(number_or("SMS", card.sms, 1, 1024));
    }
    settings.seed = number_or("SEED", 0, 0, UINT64_MAX);
    settings.driver_version = int(number_or("DRIVER", settings.driver_version, 11000, 99990));
    settings.strict = number_or("STRICT", 0, 0, 1);
    settings.interleave = number_or("INTERLEAVE", 0, 0, 1);
    settings.counters = variable("COUNTERS");
    settings.injections = parse_injections(variable("FAIL"));
  } catch (const Fault& fault) {
    settings.problem = fault.text;
  }
  return settings;
}

}  // namespace emulator
