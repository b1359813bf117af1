#include "audio/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <kissfft/kissfft.hh>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr std::int64_t kFrame = 400;
constexpr std::int64_t kHop = 160;
constexpr std::int64_t kWhisperRows = kWhisperSamples / kHop;
constexpr std::int64_t kKaldiFft = 512;
constexpr std::int64_t kFramesInRow = 7;
constexpr std::int64_t kFramesBetweenRows = 6;
constexpr double kNyquist = kSampleRate / 2.0;

std::int64_t divided_up(std::int64_t count, std::int64_t by) { return (count + by - 1) / by; }
std::int64_t kaldi_frames(std::int64_t samples) { return samples < kFrame ? 0 : 1 + ((samples - kFrame) / kHop); }

/// The weights of consecutive FFT bins.
struct Filter {
  std::size_t first = 0;
  std::vector<double> weights;
};

/// Builds a triangular filter. `places` holds each FFT bin's frequency, on the same scale as the corners.
Filter triangle(const std::vector<double>& places, double left, double peak, double right, double height) {
  Filter filter{.first = static_cast<std::size_t>(std::ranges::upper_bound(places, left) - places.begin())};
  for (std::size_t bin = filter.first; bin < places.size() && places[bin] < right; ++bin) {
    filter.weights.push_back(height *
                             std::min((places[bin] - left) / (peak - left), (right - places[bin]) / (right - peak)));
  }
  return filter;
}

/// Slaney's mel scale: linear up to 1 kHz and logarithmic above, with triangles of equal area.
std::vector<Filter> whisper_filters(std::int64_t count) {
  const double log_step = std::log(6.4) / 27;
  const double mel_step = (15 + (std::log(kNyquist / 1000) / log_step)) / static_cast<double>(count + 1);
  const auto corner = [&](std::int64_t number) {
    const double mel = static_cast<double>(number) * mel_step;
    return mel < 15 ? mel * 200 / 3 : 1000 * std::exp((mel - 15) * log_step);
  };
  std::vector<double> hertz(kFrame / 2);
  for (std::size_t bin = 0; bin < hertz.size(); ++bin) hertz[bin] = static_cast<double>(bin) * kSampleRate / kFrame;
  std::vector<Filter> filters(count);
  for (std::int64_t i = 0; i < count; ++i) {
    filters[i] = triangle(hertz, corner(i), corner(i + 1), corner(i + 2), 2 / (corner(i + 2) - corner(i)));
  }
  return filters;
}

std::vector<Filter> kaldi_filters(std::int64_t count) {
  const auto mel = [](double hertz) { return 1127 * std::log1p(hertz / 700); };
  const double step = (mel(kNyquist) - mel(20)) / static_cast<double>(count + 1);
  std::vector<double> mels(kKaldiFft / 2);
  for (std::size_t bin = 0; bin < mels.size(); ++bin)
    mels[bin] = mel(static_cast<double>(bin) * kSampleRate / kKaldiFft);
  std::vector<Filter> filters(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const double left = mel(20) + (static_cast<double>(i) * step);
    filters[i] = triangle(mels, left, left + step, left + (2 * step), 1);
  }
  return filters;
}

std::vector<double> cosine_window(double mean, double period) {
  std::vector<double> window(kFrame);
  for (std::size_t i = 0; i < window.size(); ++i) {
    window[i] = mean - ((1 - mean) * std::cos(2 * std::numbers::pi * static_cast<double>(i) / period));
  }
  return window;
}

/// In double, since the logarithm magnifies the rounding in a band that is nearly empty.
class FilterBank {
 public:
  FilterBank(std::size_t size, std::vector<Filter> filters)
      : fft_(size / 2, false), filters_(std::move(filters)), spectrum_(size / 2), power_(size / 2) {}

  /// Appends the logarithm of each filter's energy, or of `floor`.
  void append(const std::vector<double>& frame, double floor, std::vector<float>& logs) {
    fft_.transform_real(frame.data(), spectrum_.data());
    spectrum_[0].imag(0);  // It holds the Nyquist bin, which no filter reaches.
    std::ranges::transform(spectrum_, power_.begin(), [](std::complex<double> bin) {
      return (bin.real() * bin.real()) + (bin.imag() * bin.imag());
    });
    for (const Filter& filter : filters_) {
      const double energy =
          std::inner_product(filter.weights.begin(), filter.weights.end(), power_.data() + filter.first, 0.0);
      logs.push_back(static_cast<float>(std::log(std::max(energy, floor))));
    }
  }

 private:
  kissfft<double> fft_;
  std::vector<Filter> filters_;
  std::vector<std::complex<double>> spectrum_;
  std::vector<double> power_;
};

std::vector<float> whisper_features(std::span<const float> waveform, const FeatureSettings& settings) {
  constexpr double kFloor = 1e-10;
  constexpr float kToLog10 = std::numbers::log10e_v<float>;
  const std::vector<double> window = cosine_window(0.5, kFrame);
  FilterBank bank(kFrame, whisper_filters(settings.mel_bins));
  // Every frame that overlaps the audio counts toward the maximum, even one that real_length then drops.
  const std::int64_t sounding = std::min(kWhisperRows, divided_up(std::ssize(waveform) + (kFrame / 2), kHop));
  std::vector<float> logs;
  logs.reserve(std::max(sounding, settings.rows(std::ssize(waveform))) * settings.mel_bins);
  std::vector<double> frame(kFrame);
  for (std::int64_t row = 0; row < sounding; ++row) {
    for (std::int64_t i = 0; i < kFrame; ++i) {
      const std::int64_t place = std::abs((row * kHop) + i - (kFrame / 2));
      const std::int64_t mirrored = std::min(place, (2 * (kWhisperSamples - 1)) - place);
      frame[i] = mirrored < std::ssize(waveform) ? waveform[mirrored] * window[i] : 0;
    }
    bank.append(frame, kFloor, logs);
  }
  const float lowest = (std::ranges::max(logs) * kToLog10) - 8;
  logs.resize(settings.rows(std::ssize(waveform)) * settings.mel_bins, static_cast<float>(std::log(kFloor)));
  for (float& value : logs) value = (std::max(value * kToLog10, lowest) + 4) / 4;
  return logs;
}

std::vector<float> kaldi_filter_bank(std::span<const float> waveform, std::int64_t mel_bins) {
  constexpr double kFullScale = 32768;
  constexpr double kPreEmphasis = 0.97;
  const std::vector<double> window = cosine_window(0.54, kFrame - 1);
  FilterBank bank(kKaldiFft, kaldi_filters(mel_bins));
  std::vector<float> logs;
  std::vector<double> frame(kKaldiFft);
  for (std::int64_t number = 0; number < kaldi_frames(std::ssize(waveform)); ++number) {
    const std::span<const float> samples = waveform.subspan(number * kHop, kFrame);
    const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / kFrame;
    for (std::int64_t i = 0; i < kFrame; ++i) {
      const double before = samples[std::max<std::int64_t>(i - 1, 0)] - mean;
      frame[i] = (samples[i] - mean - (kPreEmphasis * before)) * kFullScale * window[i];
    }
    bank.append(frame, std::numeric_limits<float>::epsilon(), logs);
  }
  return logs;
}

std::vector<float> paraformer_features(std::span<const float> waveform, const FeatureSettings& settings) {
  const std::vector<float> logs = kaldi_filter_bank(waveform, settings.mel_bins);
  const std::int64_t last = kaldi_frames(std::ssize(waveform)) - 1;
  std::vector<float> rows;
  for (std::int64_t middle = 0; middle <= last; middle += kFramesBetweenRows) {
    for (std::int64_t frame = middle - (kFramesInRow / 2); frame <= middle + (kFramesInRow / 2); ++frame) {
      const auto begin = logs.begin() + (std::clamp<std::int64_t>(frame, 0, last) * settings.mel_bins);
      rows.insert(rows.end(), begin, begin + settings.mel_bins);
    }
  }
  const auto& [shift, scale] = settings.cmvn;
  if (shift.empty()) return rows;
  if (std::ssize(shift) != settings.width() || scale.size() != shift.size()) {
    throw SettingError("model.audio.cmvn", fmt::format("The file is for {} features, but the encoder reads {}.",
                                                       shift.size(), settings.width()));
  }
  for (std::size_t start = 0; start < rows.size(); start += shift.size()) {
    for (std::size_t i = 0; i < shift.size(); ++i) rows[start + i] = (rows[start + i] + shift[i]) * scale[i];
  }
  return rows;
}

/// Matches do_normalize in transformers.
std::vector<float> normalized(std::span<const float> waveform) {
  const auto count = static_cast<double>(waveform.size());
  const double mean = std::accumulate(waveform.begin(), waveform.end(), 0.0) / count;
  double squares = 0;
  for (const float sample : waveform) squares += (sample - mean) * (sample - mean);
  const double scale = 1 / std::sqrt((squares / count) + 1e-7);
  std::vector<float> result(waveform.size());
  std::ranges::transform(waveform, result.begin(), [&](float x) { return static_cast<float>((x - mean) * scale); });
  return result;
}

}  // namespace

std::int64_t FeatureSettings::width() const { return kind == Kind::kWhisper ? mel_bins : mel_bins * kFramesInRow; }

std::int64_t FeatureSettings::rows(std::int64_t samples) const {
  if (kind == Kind::kParaformer) return divided_up(kaldi_frames(samples), kFramesBetweenRows);
  return real_length ? std::min(divided_up(samples, kHop), kWhisperRows) : kWhisperRows;
}

std::vector<float> compute_features(std::span<const float> waveform, const FeatureSettings& settings) {
  const bool is_whisper = settings.kind == FeatureSettings::Kind::kWhisper;
  if (is_whisper) waveform = waveform.first(std::min(std::ssize(waveform), kWhisperSamples));
  std::vector<float> scaled;
  if (settings.normalize && !waveform.empty()) {
    scaled = normalized(waveform);
    waveform = scaled;
  }
  return is_whisper ? whisper_features(waveform, settings) : paraformer_features(waveform, settings);
}

}  // namespace trainyard
