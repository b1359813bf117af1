#pragma once

#include <filesystem>

#include "base/progress.h"
#include "modalities/speech/clips/clip_index.h"

namespace trainyard {

/// Indexes the utterances of one tar shard, in order of first appearance. Members are paired by name up to the last dot
/// (or as in u1.audio.wav and u1.txt), wherever they are in the shard. The index is cached by the shard's content, so
/// its errors contain no file name. Throws InputError.
ClipIndex index_shard(const std::filesystem::path& shard, const ProgressSink& progress);

}  // namespace trainyard
