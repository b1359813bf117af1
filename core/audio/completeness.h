#pragma once

#include "audio/decode.h"

// libsndfile reads an Ogg or MP3 file that is cut off as a shorter one, which its transcript would no longer fit. These
// follow the file's own framing, and throw InputError where a part is missing.

namespace trainyard {

/// Vorbis and Opus.
void check_ogg_pages(const ByteSource& bytes);

/// A cut between two frames shows only if a Xing, Info or VBRI header counts the frames.
void check_mp3_frames(const ByteSource& bytes);

}  // namespace trainyard
