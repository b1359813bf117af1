#pragma once

#include <optional>

#include "base/files.h"
#include "model/source/model_source.h"

// What model_source.cpp and run_copy.cpp share.

namespace trainyard {

constexpr const char* kChatTemplateFile = "chat_template.jinja";

/// The source of a model's config: a folder, or a preset if there is no folder.
struct ModelDescription {
  ModelSettings settings;
  std::optional<fs::path> folder;
  ProgressSink progress;
  bool is_resolved = false;  ///< The folder is a run's copy, and the settings include what an adapter supplied.
  Json config;               ///< Replaces the folder's config.json, unless it is null.
};

ModelSource read_source(const ModelDescription& from);

}  // namespace trainyard
