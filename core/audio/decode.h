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

// Audio files: WAV, FLAC, MP3, Ogg Vorbis and Opus. What cannot be decoded throws InputError, which names no file.

namespace trainyard {

/// Bytes that can be read at any place, from several threads, so that a segment does not cost its whole recording.
struct ByteSource {
  std::int64_t size = 0;
  std::function<void(std::int64_t offset, std::span<std::byte> bytes)> read;

  /// Keeps the file open. Throws FileError.
  static ByteSource of_file(const std::filesystem::path& path);
  static ByteSource of_memory(std::string bytes);
  [[nodiscard]] std::string text(std::int64_t offset, std::int64_t count) const;
};

/// A stretch of a recording, at the recording's own rate.
struct AudioSpan {
  std::int64_t rate = 0;
  std::int64_t first = 0;
  std::int64_t frames = 0;

  /// At 16 kHz.
  [[nodiscard]] std::int64_t samples() const;
  /// Of a whole recording. An end up to half a second past the recording's is taken for it, as in Kaldi.
  [[nodiscard]] AudioSpan between(double start_seconds, std::optional<double> end_seconds) const;
};

/// Whether a name's ending, in lower case and with its dot, is one of audio, be it readable or not.
bool is_audio_ending(std::string_view ending);
/// Throws for m4a and wma.
void check_audio_ending(std::string_view ending);

/// The whole recording, by its header where that tells.
AudioSpan measure_audio(const ByteSource& bytes);

/// The mean of the channels, at 16 kHz: exactly span.samples().
std::vector<float> decode_audio(const ByteSource& bytes, const AudioSpan& span);

/// A 16-bit WAV file of a waveform at 16 kHz.
std::string encode_wav(std::span<const float> waveform);

}  // namespace trainyard
