#include "made_runs.h"

#include "base/files.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "run/journal.h"
#include "run/known_runs.h"
#include "run/run_folder.h"

namespace trainyard::testing {

void makeRun(const QString& folder, std::int64_t steps, const std::function<MetricsRow(std::int64_t step)>& rowOf,
             const std::vector<std::string>& overrides) {
  const fs::path run = folder.toStdString();
  Recipe recipe =
      parse_recipe("{output: run, model: {source: 'preset:tiny-llama'}, data: {train: x}}", run.parent_path());
  recipe.output = run;
  recipe.optimizer.lr = 1e-3;
  for (const std::string& change : overrides) {
    set_setting(recipe, change.substr(0, change.find('=')), change.substr(change.find('=') + 1), run);
  }
  write_run_recipe(recipe);
  std::string rows;
  for (std::int64_t step = 1; step <= steps; ++step) {
    MetricsRow row = rowOf(step);
    row.step = step;
    row.epoch = 1;
    rows += json_line(to_json(row)) + "\n";
  }
  replace_file(run / run_files::kMetrics, rows, Durability::kCached);
  record_event(run, "finished", steps);
  write_status(run, {.state = RunState::kFinished, .step = steps, .steps = steps, .epoch = 1, .epochs = 1});
  remember_run(run);
}

}  // namespace trainyard::testing
