#include "workload/models/module_set.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>

#include "base/error.hpp"
#include "workload/lines.hpp"
#include "workload/models/section.hpp"

namespace gemmtune::workload {
namespace {

constexpr size_t max_patterns = 1000, max_expression_bytes = 4096;

std::regex compiled(const std::string& expression) {
  if (expression.size() > max_expression_bytes) invalid("\"re:{:.80}...\" is too long", expression);
  auto syntax = std::regex::ECMAScript | std::regex::nosubs;
#ifdef __GLIBCXX__
  syntax |= std::regex_constants::__polynomial;  // no backtracking, which an expression could make endless
#endif
  try {
    return std::regex(expression, syntax);
  } catch (const std::regex_error& error) {
    invalid("\"re:{:.80}\" is no regular expression that can be read: {}", expression, error.what());
  }
}

}  // namespace

void ModuleSet::add(const std::string& entry) {
  if (entry.starts_with("re:")) {
    expressions_.push_back(compiled(entry.substr(3)));
  } else if (entry.size() > max_word_bytes) {
    return;  // no module has so long a name
  } else if (entry.find_first_of("*?[") == entry.npos) {
    runs_.insert(format(".{}.", entry));
  } else {
    wildcards_.push_back(format("*.{}.*", entry));
  }
  if (wildcards_.size() + expressions_.size() > max_patterns) {
    invalid("more than {} of the modules in a list have wildcards", max_patterns);
  }
  const std::string_view past = after(entry, "experts");
  numbers_experts_ |= past.substr(0, 4).find_first_of("0123456789") != past.npos;
}

void ModuleSet::add_all(const Json& list) {
  for (const Json& entry : list) {
    if (entry.is_string()) add(entry.get<std::string>());
  }
}

bool ModuleSet::has_by_name(const ModuleNames& names) const {
  if (runs_.empty()) return false;
  for (const std::string& name : names) {
    const std::string path = "." + name + ".";
    for (size_t first = 0; first != path.npos; first = path.find('.', first + 1)) {
      for (size_t last = first; (last = path.find('.', last + 1)) != path.npos;) {
        if (runs_.contains(std::string_view(path).substr(first, last + 1 - first))) return true;
      }
    }
  }
  return false;
}

bool ModuleSet::has_by_pattern(const ModuleNames& names) const {
  return std::ranges::any_of(names, [this](const std::string& name) {
    const std::string path = "." + name + ".";
    const auto fits = [&path](const std::string& wildcard) { return fnmatch(wildcard.c_str(), path.c_str(), 0) == 0; };
    const auto starts = [&name](const std::regex& expression) {
      return std::regex_search(name, expression, std::regex_constants::match_continuous);
    };
    return std::ranges::any_of(wildcards_, fits) || std::ranges::any_of(expressions_, starts);
  });
}

}  // namespace gemmtune::workload
