#include "run/checkpoints/resume_point.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "recipe/draft.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/run_reader.h"

namespace trainyard {
namespace {

std::optional<std::int64_t> last_saved_step(const fs::path& run) {
  std::optional<std::int64_t> step;
  for (const Event& event : read_events(run)) {
    if (event.type == "saved" || event.type == "branched" || event.type == "resumed") step = event.step;
  }
  return step;
}

bool has_taken_steps(const fs::path& run) {
  return fs::exists(run / run_files::kMetrics) && !fs::is_empty(run / run_files::kMetrics);
}

}  // namespace

std::optional<Checkpoint> find_resume_point(const fs::path& run, std::vector<std::string>& notices) {
  const std::size_t known = notices.size();
  std::optional<Checkpoint> checkpoint = latest_checkpoint(run, notices);
  const std::optional<std::int64_t> saved = last_saved_step(run);
  if (!checkpoint && saved) {
    throw FileError(
        run / run_files::kCheckpoints,
        fmt::format("The run saved at step {}, but no checkpoint is here. Restore it, or mount its disk. {}", *saved,
                    retrain_advice(run)));
  }
  if (!checkpoint && has_taken_steps(run)) {
    notices.emplace_back("The run ended before its first save, so it starts again from step 0.");
  }
  if (checkpoint && saved > checkpoint->position.step && notices.size() == known) {
    notices.push_back(fmt::format("The checkpoint of step {} is gone, so the run resumes from step {}.", *saved,
                                  checkpoint->position.step));
  }
  return checkpoint;
}

void require_settings_of(const Checkpoint& checkpoint, const fs::path& run) {
  const fs::path file = run / run_files::kRecipe;
  const Draft saved = read_draft(checkpoint.recipe_yaml, {});
  const Draft stored = read_draft(read_settings_file(file), {});
  for (const Setting& setting : settings()) {
    if (!saved.lines.contains(setting.key) || stored.lines.contains(setting.key)) continue;
    throw FileError(file, fmt::format("The file has lost {}, which was {} at step {}. Restore that setting.",
                                      setting.key, get_setting(saved.recipe, setting.key), checkpoint.position.step));
  }
}

}  // namespace trainyard
