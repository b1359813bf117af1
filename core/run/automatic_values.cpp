#include "run/automatic_values.h"

#include "base/files.h"
#include "base/json.h"
#include "recipe/settings.h"
#include "run/changes.h"

namespace trainyard {
namespace {

constexpr const char* kAutomaticValues = "control/automatic.json";

}  // namespace

void write_automatic_values(const Recipe& asked, const Recipe& settled) {
  Json values = Json::object();
  const Json changes = differences(asked, settled);
  for (const auto& [key, value] : changes.items()) {
    if (get_setting(asked, key) == "auto") values[key] = value;
  }
  replace_file(settled.output / kAutomaticValues, json_document(values));
}

void copy_automatic_values(const fs::path& run, const fs::path& branch) {
  if (fs::exists(run / kAutomaticValues)) replace_file(branch / kAutomaticValues, read_file(run / kAutomaticValues));
}

Recipe with_automatic_values_open(Recipe recipe) {
  if (!fs::exists(recipe.output / kAutomaticValues)) return recipe;
  const Json values = read_json(recipe.output / kAutomaticValues);
  for (const Setting& setting : settings()) {
    if (values.contains(setting.key) && values[setting.key] == setting.read(recipe)) {
      set_setting(recipe, setting.key, "auto", {});
    }
  }
  return recipe;
}

}  // namespace trainyard
