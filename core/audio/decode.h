#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Decodes WAV, FLAC, MP3, Ogg Vorbis and Opus. Errors are InputErrors without a file name.

namespace trainyard {

/// Thread-safe random access to bytes, so that reading a segment does not read the whole recording.
struct ByteSource {
  std::int64_t size = 0;
  std::function<void(std::int64_t offset, std::span<std::byte> bytes)> read;

  /// Keeps the file open. Throws FileError.
  static ByteSource of_file(const std::filesystem::path& path);
  static ByteSource of_memory(std::string bytes);
  [[nodiscard]] std::string text(std::int64_t offset, std::int64_t count) const;
};

/// A range of a recording, in frames at the recording's own sample rate.
struct AudioSpan {
  std::int64_t rate = 0;
  std::int64_t first = 0;
  std::int64_t frames = 0;

  /// The length after resampling to 16 kHz.
  [[nodiscard]] std::int64_t samples() const;
  /// Returns a segment of a whole recording. As in Kaldi, an end up to 0.5 s past the recording's end is clamped.
  [[nodiscard]] AudioSpan between(double start_seconds, std::optional<double> end_seconds) const;
};

/// Whether an extension (lower case, with its dot) is that of an audio format, supported or not.
bool is_audio_extension(std::string_view ending);
/// Throws for m4a and wma.
void check_audio_extension(std::string_view ending);

/// Returns the span of the whole recording, from its header where that is reliable.
AudioSpan measure_audio(const ByteSource& bytes);

/// Decodes to mono at 16 kHz. Returns exactly span.samples() values.
std::vector<float> decode_audio(const ByteSource& bytes, const AudioSpan& span);

/// Encodes a 16 kHz waveform as a 16-bit WAV file.
std::string encode_wav(std::span<const float> waveform);

}  // namespace trainyard
