#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

// From a waveform to what an encoder reads.

namespace trainyard {

constexpr std::int64_t kSampleRate = 16000;
constexpr std::int64_t kWhisperSamples = 30 * kSampleRate;  ///< Whisper hears no more of a clip.

/// Paraformer's normalisation of its features: (x + shift) * scale.
struct Cmvn {
  std::vector<float> shift;
  std::vector<float> scale;

  /// From Kaldi's text format, as in am.mvn. Throws FileError.
  static Cmvn read(const std::filesystem::path& file);
};

struct FeatureSettings {
  enum class Kind : std::uint8_t { kWhisper, kParaformer };

  Kind kind = Kind::kWhisper;
  std::int64_t mel_bins = 80;
  bool real_length = false;  ///< Whisper's: only the first rows of the 3000, one for each 10 ms begun.
  bool normalize = false;
  Cmvn cmvn;  ///< Paraformer's. Empty: none is applied.

  /// The values in a row: the mel bins, or for Paraformer seven frames of them.
  [[nodiscard]] std::int64_t width() const;
  /// For a clip of this many samples at 16 kHz.
  [[nodiscard]] std::int64_t rows(std::int64_t samples) const;
  /// What the encoder makes of that many rows: Whisper halves them, rounding up.
  [[nodiscard]] std::int64_t frames(std::int64_t rows) const { return kind == Kind::kWhisper ? (rows + 1) / 2 : rows; }
};

/// [rows, width] of a waveform at 16 kHz in [-1, 1]. Safe to call from several threads.
std::vector<float> compute_features(std::span<const float> waveform, const FeatureSettings& settings);

}  // namespace trainyard
