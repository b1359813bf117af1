#include "checkpoint/saved_model.h"

#include "base/error.h"
#include "plan/job.h"
#include "run/run_folder.h"

namespace trainyard {

SavedModel SavedModel::of_run(const std::filesystem::path& run, const std::optional<std::string>& from,
                              const ProgressSink& progress) {
  SavedModel model{.recipe = read_run_recipe(run)};
  if (from) model.checkpoint = find_checkpoint(run, *from, model.notices);
  model.source = ModelSource::open_kept(model.recipe.model, model.recipe.output / run_files::kModel);
  if (model.checkpoint &&
      model.checkpoint->model_fingerprint != frozen_fingerprint(model.recipe, model.source, progress)) {
    throw SettingError("model.source", "The weights of " + model.recipe.model.source +
                                           " are not those that this adapter was trained on. Restore them first.");
  }
  return model;
}

SavedModel SavedModel::of_source(const std::string& source, const ProgressSink& progress) {
  SavedModel model;
  model.recipe.model.source = std::filesystem::exists(source) ? std::filesystem::absolute(source).string() : source;
  model.source = ModelSource::open(model.recipe.model, progress);
  if (!model.source.reads_text()) {
    model.recipe.task = Task::kImage;
  } else if (!model.source.text().has_chat_template()) {
    model.recipe.task = Task::kPretrain;
  }
  return model;
}

}  // namespace trainyard
