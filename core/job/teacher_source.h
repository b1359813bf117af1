#pragma once

#include "job/job.h"

// The model that objective.teacher names. Errors are SettingErrors with that key.

namespace trainyard {

/// Opens the teacher without its weights, and checks that it has the student's tokenizer. Returns nothing unless the
/// task is distill.
std::optional<ModelSource> open_teacher(const Recipe& recipe, const ModelSource& student, const ProgressSink& progress);

/// Throws unless the two have the same tokens under the same ids. Their embeddings may be padded differently.
void require_same_tokenizer(const ModelSource& student, const ModelSource& teacher);

/// Checks the job's teacher, if any, against its data and its student, and adds notices about it.
void check_teacher(Job& job);

/// Downloads the teacher's weights if necessary, checks them, and points it at their folder.
void fetch_teacher(Job& job, const ProgressSink& progress);

/// Replaces `folder` with a copy of the job's teacher, if any, and a fingerprint of its weights.
void keep_teacher(const Job& job, const std::filesystem::path& folder);

/// Opens that copy, if there is one. Throws if the weights are gone or have changed.
std::optional<ModelSource> open_kept_teacher(const Recipe& recipe, const std::filesystem::path& folder,
                                             const ProgressSink& progress);

}  // namespace trainyard
