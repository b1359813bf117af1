#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/progress.h"

namespace trainyard {

enum class ModelFiles : std::uint8_t {
  kConfigs,  ///< The configs, tokenizer and chat template: enough to check a recipe.
  kAll,      ///< The configs and the weights.
  kAdapter,  ///< Only a PEFT adapter's config and weights.
};

/// Resolves `source`, a local folder or a hub repo id, to a folder, downloading missing files into the Hugging Face
/// cache. A deleted snapshot is downloaded again at the same commit. Throws SettingError for the setting `key`.
std::filesystem::path find_model_folder(const std::string& key, const std::string& source, ModelFiles files,
                                        const ProgressSink& progress);

}  // namespace trainyard
