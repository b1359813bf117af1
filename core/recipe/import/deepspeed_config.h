#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// Translates a ds_config.json into Trainyard's settings, independently of any recipe. Follows DeepSpeed 0.20.

namespace trainyard {

struct DeepSpeedConfig {
  /// A value for one setting. Keys that the file sets to "auto" produce none.
  struct Value {
    std::string key;
    Json value;
    /// The file's own entry, such as `fp16.enabled: true`. Empty for a DeepSpeed default, which a recipe may override.
    std::string statement;
    std::string notice;  ///< Shown to the user if the value takes effect.
  };

  /// A term of total = micro-batch size x accumulation steps x data-parallel ranks.
  struct BatchTerm {
    std::optional<std::int64_t> number;
    bool is_auto = false;
  };

  std::filesystem::path file;
  std::vector<Value> values;
  std::vector<Value> excluded;  ///< Values that the file rules out, as `fp16.enabled: false` does.
  BatchTerm total;
  BatchTerm micro;
  BatchTerm accumulation;
  std::vector<std::string> notices;  ///< List the keys that Trainyard ignores.
};

/// Both throw FileError, naming the key, if the config is invalid or Trainyard would train differently from DeepSpeed.
DeepSpeedConfig read_deepspeed_config(const std::filesystem::path& file);
DeepSpeedConfig parse_deepspeed_config(std::string_view text, const std::filesystem::path& file);

}  // namespace trainyard
