#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "checkpoint/saved_model.h"

// The small files that hf and peft exports have beside their weights.

namespace trainyard {

/// Removes the fields in which transformers notes where it read a config or a tokenizer from.
void scrub_local_paths(Json& config);

/// A hub name or a preset as it is, and a path as model_named_in() reads it from `folder`.
std::string path_from_export(const std::string& model, const fs::path& folder);

/// Makes the tokenizer that was saved in `folder`, and a generation_config.json, stop where training did.
void complete_text_files(const SavedModel& model, const fs::path& folder);

/// Says so if no token ends a reply, so that transformers must be told.
std::vector<std::string> stop_notices(const SavedModel& model);

/// For a run, writes kExportRecordFile with the checkpoint's step and the fields of `more`.
void write_record(const SavedModel& model, const fs::path& folder, const Json& more = Json::object());

}  // namespace trainyard
