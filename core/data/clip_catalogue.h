#pragma once

#include <vector>

#include "base/progress.h"
#include "data/clip_files.h"
#include "data/clip_index.h"

namespace trainyard {

/// One index of all the files' utterances, so that a single mapping serves any number of shards. Throws InputError.
ClipIndex index_clips(const std::vector<ClipFile>& files, const ProgressSink& progress);

}  // namespace trainyard
