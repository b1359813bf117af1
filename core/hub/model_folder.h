#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/progress.h"

namespace trainyard {

enum class ModelFiles : std::uint8_t {
  kDescription,  ///< The configs, the tokenizer and the chat template: enough to check a recipe.
  kAll,          ///< The weights too.
  kAdapter,      ///< Instead, a PEFT adapter's config and weights.
};

/// The folder that holds `source`, a folder or a HubName, downloading into the Hugging Face cache what is missing.
/// A snapshot of the cache that is gone is fetched again, at its commit. Throws SettingError under `key`, the setting
/// that named the source.
std::filesystem::path find_model_folder(const std::string& key, const std::string& source, ModelFiles files,
                                        const ProgressSink& progress);

}  // namespace trainyard
