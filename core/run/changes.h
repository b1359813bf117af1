#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/recipe.h"

namespace trainyard {

/// The history of changes to a run's live settings. The run's recipe always holds the latest values. With this history,
/// a run that goes back to a checkpoint repeats each step with the values that the step had the first time.
class ChangeList {
 public:
  ChangeList() = default;
  /// Parses the output of to_json().
  explicit ChangeList(const Json& json);

  /// Throws FileError.
  static ChangeList read(const std::filesystem::path& run);
  /// Call this before writing the recipe: a crash between the two then only loses the change.
  void write(const std::filesystem::path& run) const;
  [[nodiscard]] Json to_json() const;

  /// Returns the recipe that applies to the step after `step`.
  [[nodiscard]] Recipe recipe_after(std::int64_t step, Recipe latest) const;
  [[nodiscard]] bool has_any_at(std::int64_t step) const;

  /// Records that `overrides` apply to `latest` after `step`. They replace later changes to the same settings.
  void add(std::int64_t step, const Recipe& latest, const std::vector<std::string>& overrides);

 private:
  struct Change {
    std::int64_t step = 0;
    std::string key;
    std::string from;
    std::string to;
  };

  std::vector<Change> changes_;  ///< The changes to one key are sorted by step.
};

/// Maps the key of each setting that differs to its value in `after`.
Json differences(const Recipe& before, const Recipe& after);

/// Throws InputError unless the overrides can be applied to a live run with this recipe.
void require_live_change(const Recipe& recipe, const std::vector<std::string>& overrides);

}  // namespace trainyard
