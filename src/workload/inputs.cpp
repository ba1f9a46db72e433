#include "workload/inputs.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>

#include "base/numbers.hpp"
#include "model/fields.hpp"
#include "model/type_rules.hpp"
#include "workload/lines.hpp"
#include "workload/ranges.hpp"

namespace gemmtune::workload {
namespace {

std::string help_of(const Wording& wording) {
  std::string help(wording.help);
  if (wording.column != "dtype") return help;
  help += ":";
  for (const auto& [name, type] : all<Type>()) {
    if (is_input(type)) help += format(" {}", name);
  }
  return help;
}

std::string with_plain_separators(std::string_view text) { return replaced(lower(text), "\u00d7", "x"); }

// Whether the text was meant as MxNxK, valid or not, rather than as a file's name.
bool looks_like_shape(std::string_view text) {
  std::string plain = with_plain_separators(text);
  if (std::ranges::count(plain, 'x') == 2 && is_digit(plain[0])) std::erase(plain, 'k');
  return !plain.starts_with('.') && replaced(plain, "..", "").find_first_not_of("0123456789x+-,* ") == plain.npos;
}

}  // namespace

std::vector<ProblemFlag> problem_flags() {
  std::vector<ProblemFlag> flags;
  for (const Wording& wording : stated_fields()) {
    if (wording.flag.empty()) continue;
    flags.push_back({std::string(wording.flag), replaced(wording.flag.substr(2), "-", "_"),
                     std::string(wording.value_name), std::string(wording.column), help_of(wording)});
  }
  return flags;
}

void assign_flag(Fields& fields, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string_view name = assignment.substr(0, equals), value = trim(assignment.substr(equals + 1));
  if (equals == std::string_view::npos || value.empty()) {
    invalid("a flag is \"{:.80}\", but must be NAME=VALUE, such as dtype=f16", assignment);
  }
  std::vector<std::string> names;
  for (const ProblemFlag& flag : problem_flags()) {
    if (names.emplace_back(flag.keyword) != replaced(name, "-", "_")) continue;
    if (!fields.emplace(flag.field, value).second) invalid("{} is given twice", name);
    return;
  }
  invalid("\"{:.80}\" is no flag of a problem; they are {}", name, join(names, ", "));
}

Fields with_shape(Fields fields, std::string_view shape) {
  const std::string plain = with_plain_separators(shape) + "x";
  size_t start = 0;
  for (const char* field : {"m", "n", "k"}) {
    const size_t end = plain.find('x', start);
    const std::string text = plain.substr(start, end - start);
    const bool in_thousands = text.ends_with('k') && is_digit(text[0]);
    const auto size = in_thousands ? parse_size(field, text) : try_parse_number<int64_t>(text);
    const bool is_range = text.find("..") != text.npos;
    if ((!size && !is_range) || std::ranges::count(plain, 'x') != 3) {
      invalid("the shape is \"{}\", but must be MxNxK with three integers, such as 16x6144x4096", shape);
    }
    fields[field] = is_range ? text : std::to_string(in_range(field, size, 1, max_size, 0));
    start = end + 1;
  }
  return fields;
}

Workload read_inputs(const Inputs& inputs) {
  Options options{.defaults = inputs.fields, .tokens = inputs.tokens, .unfused = inputs.unfused};
  options.tensor_parallel = static_cast<int>(in_range("--tp", inputs.tensor_parallel, 1, 1 << 16, 1));
  options.expert_parallel = static_cast<int>(in_range("--ep", inputs.expert_parallel, 1, 1 << 16, 1));
  options.grouped_experts = inputs.experts || inputs.expert_parallel;
  options.weight_only = inputs.weight_only;
  const char* for_files = inputs.tensor_parallel   ? "--tp"
                          : inputs.expert_parallel ? "--ep"
                          : inputs.experts         ? "--experts"
                          : inputs.unfused         ? "--unfused"
                          : inputs.weight_only     ? "--weight-only"
                          : inputs.tokens.empty()  ? nullptr
                                                   : "--tokens";
  if (for_files != nullptr && std::ranges::all_of(inputs.shapes_and_files, looks_like_shape)) {
    invalid("{} is given, but it applies only to files, and a shape states its own sizes", for_files);
  }

  std::vector<std::string> files;
  std::vector<Item> shapes;
  for (const std::string& input : inputs.shapes_and_files) {
    if (looks_like_shape(input)) {
      std::ranges::move(items_of(with_shape(inputs.fields, input)), std::back_inserter(shapes));
    } else {
      files.push_back(input);
    }
  }
  Workload workload = files.empty() ? Workload{} : read(files, options);
  std::map<Problem, size_t> places;
  for (const Item& item : workload.items) places.emplace(item.problem, places.size());
  for (const Item& shape : shapes) {
    const auto [place, is_new] = places.emplace(shape.problem, workload.items.size());
    is_new ? workload.items.push_back(shape) : absorb(workload.items[place->second], shape);
  }
  return workload;
}

Json workload_json(const Workload& workload) {
  Json json = {{"problems", Json::array()},
               {"imported", workload.imported},
               {"unsupported", workload.unsupported},
               {"unreadable", workload.unreadable},
               {"skipped", Json::array()},
               {"notes", workload.notes},
               {"unsupported_share", workload.unsupported_share}};
  for (const Item& item : workload.items) {
    Json& problem = json["problems"].emplace_back(as_json(item.problem));
    problem["count"] = item.count;
    for (const Axis axis : axes) {
      if (item.first[axis] != 0) problem[format("first_{}", axis_names[axis])] = item.first[axis];
    }
    if (!item.name.empty()) problem["name"] = item.name;
  }
  for (const Skipped& skipped : workload.skipped) {
    json["skipped"].push_back({{"file", skipped.file},
                               {"line", skipped.line},
                               {"kind", skipped.unsupported ? "unsupported" : "unreadable"},
                               {"reason", skipped.reason}});
  }
  return json;
}

}  // namespace gemmtune::workload
