#pragma once

#include <vector>

#include "base/progress.h"
#include "modalities/speech/clips/clip_files.h"
#include "modalities/speech/clips/clip_index.h"

namespace trainyard {

/// Builds one index of the utterances in all the files, so that a single mapping serves any number of shards. Throws
/// InputError.
ClipIndex index_clips(const std::vector<ClipFile>& files, const ProgressSink& progress);

}  // namespace trainyard
