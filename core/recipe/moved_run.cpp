#include "recipe/moved_run.h"

#include "base/files.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

/// A glob counts as existing if the folder above its first wildcard exists.
bool path_exists(fs::path path) {
  std::error_code ignored;
  while (!fs::exists(path, ignored)) {
    if (path.string().find_first_of("*?[") == std::string::npos) return false;
    path = path.parent_path();
  }
  return true;
}

bool holds_paths(const Setting& setting) {
  return setting.type == SettingType::kPath || setting.type == SettingType::kPathList ||
         setting.type == SettingType::kSource;
}

}  // namespace

void follow_moved_run(Recipe& recipe, const fs::path& run) {
  const fs::path before = recipe.output;
  const auto follow = [&](Json& value) {
    const fs::path path = value.is_string() ? value.get<std::string>() : "";
    if (!path.is_absolute() || path_exists(path)) return;
    const fs::path moved = (run / path.lexically_relative(before)).lexically_normal();
    if (path_exists(moved)) value = moved.string();
  };
  for (const Setting& setting : settings()) {
    if (!holds_paths(setting)) continue;
    Json value = setting.read(recipe);
    // Iterating over a JSON string yields the string itself, so this handles one path and a list alike.
    for (Json& item : value) follow(item);
    if (value != setting.read(recipe)) setting.write(recipe, value);
  }
  recipe.output = run;
}

}  // namespace trainyard
