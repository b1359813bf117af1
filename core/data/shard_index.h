#pragma once

#include <filesystem>

#include "base/progress.h"
#include "data/clip_index.h"

namespace trainyard {

/// The utterances of one tar shard, in the order in which each first appears. Members are paired by their names up to
/// the last dot, or as in u1.audio.wav and u1.txt, wherever they lie. The index is built once and cached by the shard's
/// content, so its faults name no file. Throws InputError.
ClipIndex index_shard(const std::filesystem::path& shard, const ProgressSink& progress);

}  // namespace trainyard
