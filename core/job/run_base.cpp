#include "job/run_base.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "hub/hub_name.h"
#include "model/source/base_weights.h"

namespace trainyard {
namespace {

constexpr const char* kFile = "model/base_fingerprint";

}  // namespace

void record_run_base(const Job& job) {
  replace_file(job.recipe.output / kFile, base_fingerprint(job.recipe, job.model, {}));
}

void require_run_base(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  const fs::path file = recipe.output / kFile;
  // A preset has no files that could change.
  if (is_preset(model.weights) || !fs::exists(file) || read_file(file) == base_fingerprint(recipe, model, progress))
    return;
  throw SettingError("model.source", fmt::format("The weights of {} are not those that the run started from. Name the "
                                                 "right folder with --base-model.",
                                                 model.name));
}

void require_reference_model(const Job& job, const fs::path& run, const ProgressSink& progress) {
  if (!needs_reference_model(job.recipe)) return;
  const ModelSource& model = job.model;
  constexpr const char* kReason = "The run's reference model is the one that it started from";
  if (!model.adapter.empty() && !fs::exists(model.adapter)) {
    throw SettingError("model.lora.adapter",
                       fmt::format("{}, and its adapter is no longer in {}. Restore it.", kReason, model.adapter));
  }
  // A snapshot that is missing from the hub cache is downloaded again.
  const bool is_local = fs::path(model.weights).is_absolute() && !HubName::of_snapshot(model.weights);
  const bool is_gone = is_local && !has_weight_files(model.weights);
  if (!is_gone && (!fs::exists(run / kFile) || read_file(run / kFile) == base_fingerprint(job.recipe, model, progress)))
    return;
  if (is_preset(model.weights)) {
    throw SettingError("train.seed", fmt::format("{}, and a preset's weights depend on the seed. Keep it.", kReason));
  }
  throw SettingError("model.source",
                     fmt::format("{}, and those weights are no longer in {}. Restore them, or resume with "
                                 "model.source=FOLDER if they have moved.",
                                 kReason, model.weights));
}

}  // namespace trainyard
