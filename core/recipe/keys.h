#pragma once

#include <algorithm>
#include <string>

#include "recipe/settings.h"

// Helpers for dotted keys, such as "model.lora.rank".

namespace trainyard {

/// The one key that is both a setting and a section.
constexpr const char* kLoraKey = "model.lora";

/// Returns whether any setting is nested under `key`.
inline bool is_section(const std::string& key) {
  return std::ranges::any_of(settings(), [&](const Setting& setting) { return setting.key.starts_with(key + "."); });
}

inline std::string last_part(const std::string& key) { return key.substr(key.rfind('.') + 1); }

}  // namespace trainyard
