#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// What a ds_config.json means in Trainyard's settings, apart from any recipe. It follows DeepSpeed 0.20.

namespace trainyard {

struct DeepSpeedConfig {
  /// A setting's value. What the file leaves at "auto" has none.
  struct Value {
    std::string key;
    Json value;
    /// What the file says, as in `fp16.enabled: true`. Empty for DeepSpeed's default, which a recipe may replace.
    std::string statement;
    std::string remark;  ///< For the user, if the value takes effect.
  };

  /// A term of total = micro-batch size x accumulation steps x data-parallel ranks.
  struct BatchTerm {
    std::optional<std::int64_t> number;
    bool is_auto = false;
  };

  std::filesystem::path file;
  std::vector<Value> values;
  std::vector<Value> excluded;  ///< Those that the file rules out without naming another.
  BatchTerm total;
  BatchTerm micro;
  BatchTerm accumulation;
  std::vector<std::string> notices;  ///< They name each key that has no effect here.
};

/// These throw FileError, naming the key, for what is invalid or would train differently here.
DeepSpeedConfig read_deepspeed_config(const std::filesystem::path& file);
DeepSpeedConfig parse_deepspeed_config(std::string_view text, const std::filesystem::path& file);

}  // namespace trainyard
