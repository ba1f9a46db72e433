// What a user names on the command line, or gives to the C and Python functions that stand for it: shapes, files, and
// the flags that say how to read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/json.hpp"
#include "workload/workload.hpp"

namespace gemmtune::workload {

// A flag that states a part of a problem. It means what the column of a list of problems means.
struct ProblemFlag {
  std::string flag;        // such as "--out-dtype"
  std::string keyword;     // the same in Python and C: "out_dtype"
  std::string value_name;  // empty for a switch
  std::string field;       // of Fields
  std::string help;
};

// From the table of model/fields.hpp.
std::vector<ProblemFlag> problem_flags();

// Adds an assignment such as "out_dtype=f32", whose name is a flag's, with underscores or dashes.
void assign_flag(Fields& fields, std::string_view assignment);

// `fields` with the m, n and k of a shape such as "16x6144x4096". Each may be a range, as in "1..64x512x512".
Fields with_shape(Fields fields, std::string_view shape);

struct Inputs {
  std::vector<std::string> shapes_and_files;
  Fields fields;  // only the flags that were given
  std::string tokens;
  std::optional<int64_t> tensor_parallel;
  bool unfused = false;
  bool experts = false;
  std::optional<int64_t> expert_parallel;
  bool weight_only = false;
};

// The problems of the files, then the shapes. runtime::Context::keyed adds the settings to each.
Workload read_inputs(const Inputs& inputs);

// What `gemmtune workload --json` prints.
Json workload_json(const Workload& workload);

}  // namespace gemmtune::workload
