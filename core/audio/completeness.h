#pragma once

#include "audio/decode.h"

// Detects truncated Ogg and MP3 files, which libsndfile would read as shorter clips that no longer match their
// transcripts. These functions walk the file's framing and throw InputError if a part is missing.

namespace trainyard {

/// Vorbis and Opus.
void check_ogg_pages(const ByteSource& bytes);

/// Truncation between two frames is detectable only if a Xing, Info or VBRI header gives the frame count.
void check_mp3_frames(const ByteSource& bytes);

}  // namespace trainyard
