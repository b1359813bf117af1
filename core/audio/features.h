#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

// Computes an audio encoder's input features: Whisper's log-mel spectrogram or Paraformer's Kaldi filter banks.

namespace trainyard {

constexpr std::int64_t kSampleRate = 16000;
constexpr std::int64_t kWhisperSamples = 30 * kSampleRate;  ///< Whisper's 30 s input window.

/// Paraformer's normalization of its features: (x + shift) * scale.
struct Cmvn {
  std::vector<float> shift;
  std::vector<float> scale;

  /// Reads Kaldi's text format, as in am.mvn. Throws FileError.
  static Cmvn read(const std::filesystem::path& file);
};

struct FeatureSettings {
  enum class Kind : std::uint8_t { kWhisper, kParaformer };

  Kind kind = Kind::kWhisper;
  std::int64_t mel_bins = 80;
  bool real_length = false;  ///< Whisper only: one row per 10 ms of the clip, instead of padding to 3000.
  bool normalize = false;
  Cmvn cmvn;  ///< Paraformer only. Not applied if empty.

  /// The feature size: the mel bins, or seven stacked frames of them for Paraformer.
  [[nodiscard]] std::int64_t width() const;
  /// The number of feature rows for a clip of this many samples at 16 kHz.
  [[nodiscard]] std::int64_t rows(std::int64_t samples) const;
  /// The encoder's output length for that many rows. Whisper halves it, rounding up.
  [[nodiscard]] std::int64_t frames(std::int64_t rows) const { return kind == Kind::kWhisper ? (rows + 1) / 2 : rows; }
};

/// Returns the [rows, width] features of a 16 kHz waveform in [-1, 1]. Thread-safe.
std::vector<float> compute_features(std::span<const float> waveform, const FeatureSettings& settings);

}  // namespace trainyard
