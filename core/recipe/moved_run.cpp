#include "recipe/moved_run.h"

#include "base/files.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

/// A pattern counts as there if the folder above its first wildcard is.
bool is_there(fs::path path) {
  std::error_code unreadable;
  while (!fs::exists(path, unreadable)) {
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
    if (!path.is_absolute() || is_there(path)) return;
    const fs::path moved = (run / path.lexically_relative(before)).lexically_normal();
    if (is_there(moved)) value = moved.string();
  };
  for (const Setting& setting : settings()) {
    if (!holds_paths(setting)) continue;
    Json value = setting.read(recipe);
    // JSON iterates over one path as over a list of them.
    for (Json& item : value) follow(item);
    if (value != setting.read(recipe)) setting.write(recipe, value);
  }
  recipe.output = run;
}

}  // namespace trainyard
