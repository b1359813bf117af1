#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"
#include "recipe/recipe.h"

namespace trainyard {

/// When a run's live settings changed, and from what. The run's recipe always holds the latest values; with this list,
/// a run that goes back to a checkpoint takes each step under the values that it had the first time.
class ChangeList {
 public:
  ChangeList() = default;
  /// From to_json().
  explicit ChangeList(const Json& json);

  /// Throws FileError.
  static ChangeList read(const std::filesystem::path& run);
  /// Before the recipe: a crash between the two then only loses the change.
  void write(const std::filesystem::path& run) const;
  [[nodiscard]] Json to_json() const;

  /// The recipe for the step after `step`.
  [[nodiscard]] Recipe recipe_after(std::int64_t step, Recipe latest) const;
  [[nodiscard]] bool has_any_at(std::int64_t step) const;

  /// Notes that `overrides` apply to `latest` once `step` is done. They replace later changes of the same settings.
  void add(std::int64_t step, const Recipe& latest, const std::vector<std::string>& overrides);

 private:
  struct Change {
    std::int64_t step = 0;
    std::string key;
    std::string from;
    std::string to;
  };

  std::vector<Change> changes_;  ///< Those of one key are in the order of their steps.
};

/// From the key of each setting that differs to its value in `after`.
Json differences(const Recipe& before, const Recipe& after);

/// Throws InputError unless a live run with this recipe can take the overrides.
void require_live_change(const Recipe& recipe, const std::vector<std::string>& overrides);

}  // namespace trainyard
