// gemmtune_db_*: the upkeep of the context's database folder.
#include <nlohmann/json.hpp>
#include <string>

#include "api/workloads.hpp"
#include "base/log.hpp"
#include "base/process.hpp"
#include "runtime/coverage.hpp"
#include "store/reports.hpp"

using namespace gemmtune;
using namespace gemmtune::api;

template <>
inline constexpr size_t api::least_size<gemmtune_coverage_options> = 24;
template <>
inline constexpr size_t api::least_size<gemmtune_prune_options> = 32;

namespace {

// `work` takes the folder and returns the report's text. It starts only if there is somewhere to put that.
template <class Work>
gemmtune_status on_folder(gemmtune_context* context, char** json, const Work& work) {
  return guarded([&] {
    char*& text = cleared("json", json);
    required("context", context).forbid_reentry();
    const ForkGuard fork_guard;
    text = owned_text(work(context->settings().db));
  });
}

}  // namespace

gemmtune_status gemmtune_db_list(gemmtune_context* context, const char* device, char** json) {
  return on_folder(context, json, [&](const std::string& folder) {
    std::string text;
    store::write_list({folder, device != nullptr ? device : "", context->settings().db_is_default},
                      [&text](const std::string& lines) { text += lines; });
    return text;
  });
}

gemmtune_status gemmtune_db_verify(gemmtune_context* context, char** json) {
  return on_folder(context, json,
                   [](const std::string& folder) { return json_text(report_json(store::verify(folder))); });
}

gemmtune_status gemmtune_db_coverage(gemmtune_context* context, const gemmtune_workload* workload,
                                     const gemmtune_coverage_options* options, char** json) {
  return on_folder(context, json, [&](const std::string& /*folder*/) {
    gemmtune_coverage_options spare{};
    const gemmtune_coverage_options& given = options != nullptr ? input("options", options, spare) : spare;
    return json_text(report_json(runtime::coverage(
        *context, workload_of(workload), {given.measured != 0, given.driver != nullptr ? given.driver : ""})));
  });
}

gemmtune_status gemmtune_db_diff(gemmtune_context* context, const char* old_db, double threshold_percent, char** json) {
  return on_folder(context, json, [&](const std::string& folder) {
    return json_text(report_json(store::diff(&required("old_db", old_db), folder, threshold_percent)));
  });
}

gemmtune_status gemmtune_db_merge(gemmtune_context* context, const char* const* sources, char** json) {
  return on_folder(context, json, [sources](const std::string& folder) {
    return json_text(report_json(store::merge(folder, texts_of(sources))));
  });
}

gemmtune_status gemmtune_db_prune(gemmtune_context* context, const gemmtune_prune_options* options, char** json) {
  return on_folder(context, json, [options](const std::string& folder) {
    gemmtune_prune_options spare{};
    const gemmtune_prune_options& given = options != nullptr ? input("options", options, spare) : spare;
    store::PruneOptions asked{.predicted = given.predicted != 0,
                              .emulated = given.emulated != 0,
                              .stale = given.stale != 0,
                              .dry_run = given.dry_run != 0};
    if (given.keep != nullptr) asked.keep = workload_of(given.keep);
    const store::Pruned pruned = store::prune(folder, asked);
    for (const std::string& note : pruned.notes) log::warn("{}", note);
    return json_text(report_json(pruned));
  });
}
