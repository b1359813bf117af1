#pragma once

// The window sees another process's failure as text, and offers its remedy by these words of the message.

namespace trainyard::failure_words {

constexpr const char* kNotFinite = "not finite";
constexpr const char* kDiverged = "diverged";
constexpr const char* kNoRoom = "but the disk of";
constexpr const char* kOverflow = "fp16 overflowed";
constexpr const char* kOutOfMemory = "out of memory";  ///< As LibTorch says it of a GPU.
constexpr const char* kNoSample = "There is no sample";

}  // namespace trainyard::failure_words
