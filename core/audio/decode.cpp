#include "audio/decode.h"

#include <fmt/format.h>
#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <exception>
#include <memory>
#include <numeric>

#include "audio/completeness.h"
#include "audio/features.h"
#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

constexpr std::int64_t kBlockFrames = 4096;

[[noreturn]] void throw_unsupported_format(std::string_view name) {
  throw InputError(fmt::format("Trainyard does not read {} audio. Convert it to WAV, FLAC, MP3, Ogg or Opus.", name));
}

/// Reads a ByteSource through libsndfile.
class Decoder {
 public:
  explicit Decoder(const ByteSource& bytes) : bytes_(&bytes) {
    const std::string magic = bytes.text(0, std::min<std::int64_t>(bytes.size, 8));
    if (magic.ends_with("ftyp")) throw_unsupported_format("m4a");
    if (magic.starts_with("\x30\x26\xB2\x75")) throw_unsupported_format("wma");
    SF_VIRTUAL_IO calls{
        .get_filelen = [](void* self) -> sf_count_t { return static_cast<Decoder*>(self)->bytes_->size; },
        .seek = [](sf_count_t to, int from, void* self) { return static_cast<Decoder*>(self)->seek(to, from); },
        .read = [](void* to, sf_count_t size, void* self) { return static_cast<Decoder*>(self)->copy(to, size); },
        .tell = [](void* self) { return static_cast<Decoder*>(self)->place_; }};
    file_.reset(sf_open_virtual(&calls, SFM_READ, &info_, this));
    if (failure_) std::rethrow_exception(failure_);
    // libsndfile keeps its error message in a global, which another thread may have overwritten.
    if (!file_) throw InputError("The audio is damaged, or is not WAV, FLAC, MP3, Ogg or Opus.");
    constexpr int kMinSampleRate = 1000;
    if (info_.samplerate < kMinSampleRate) {
      throw InputError(fmt::format("The audio's header gives a sample rate of {} Hz.", info_.samplerate));
    }
    block_.resize(kBlockFrames * info_.channels);
  }

  [[nodiscard]] const SF_INFO& info() const { return info_; }

  /// libsndfile would read a truncated file as a shorter clip, which no longer matches its transcript.
  void check_complete() const {
    constexpr std::int64_t kUnknownFrom = 0x7FFF0000;  // The placeholder length in a WAV written to a pipe.
    SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
    const int format = info_.format & SF_FORMAT_TYPEMASK;
    if (format == SF_FORMAT_OGG) check_ogg_pages(*bytes_);
    if (format == SF_FORMAT_MPEG) check_mp3_frames(*bytes_);
    if (format != SF_FORMAT_WAV && format != SF_FORMAT_WAVEX) return;
    const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(file_.get(), &chunk);
    if (found == nullptr || sf_get_chunk_size(found, &chunk) != SF_ERR_NO_ERROR) return;
    if (chunk.datalen > bytes_->size && chunk.datalen < kUnknownFrom) {
      throw InputError(fmt::format("The audio is cut off after {} of {} bytes.", bytes_->size, chunk.datalen));
    }
  }

  void skip_to(std::int64_t frame) {
    // An MP3 frame borrows bits from those before it, so decoding begins a second early.
    const bool is_mp3 = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG;
    std::int64_t place = is_mp3 ? std::max<std::int64_t>(frame - info_.samplerate, 0) : frame;
    bool is_ok = place == 0 || sf_seek(file_.get(), place, SEEK_SET) == place;
    while (is_ok && place < frame) {
      const std::int64_t passed = std::ssize(next(frame - place)) / info_.channels;
      place += passed;
      is_ok = passed > 0;
    }
    if (!is_ok) throw InputError("The audio is damaged before the segment's start.");
  }

  /// Reads up to `frames` more frames, with channels interleaved. Returns an empty span at the end.
  std::span<const float> next(std::int64_t frames) {
    const sf_count_t count = sf_readf_float(file_.get(), block_.data(), std::min(frames, kBlockFrames));
    if (failure_) std::rethrow_exception(failure_);
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR) {
      throw InputError(fmt::format("The audio is damaged ({})", sf_strerror(file_.get())));
    }
    return std::span(block_).first(std::max<sf_count_t>(count, 0) * info_.channels);
  }

 private:
  sf_count_t seek(sf_count_t offset, int from) {
    sf_count_t place = 0;
    if (from != SEEK_SET) place = from == SEEK_CUR ? place_ : bytes_->size;
    if (__builtin_add_overflow(place, offset, &place) || place < 0) return -1;
    return place_ = place;
  }

  sf_count_t copy(void* to, sf_count_t size) {
    size = std::min(size, bytes_->size - place_);
    if (size <= 0) return 0;
    try {
      bytes_->read(place_, {static_cast<std::byte*>(to), static_cast<std::size_t>(size)});
    } catch (...) {
      failure_ = std::current_exception();  // Exceptions must not cross C code.
      return 0;
    }
    place_ += size;
    return size;
  }

  const ByteSource* bytes_;
  sf_count_t place_ = 0;
  std::exception_ptr failure_;
  SF_INFO info_{};
  std::vector<float> block_;
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_{nullptr, sf_close};
};

std::vector<float> resampled(const std::vector<float>& waveform, const AudioSpan& span) {
  std::vector<float> result(span.samples());
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_error_t error =
      soxr_oneshot(static_cast<double>(span.rate), kSampleRate, 1, waveform.data(), waveform.size(), nullptr,
                   result.data(), result.size(), nullptr, nullptr, &quality, nullptr);
  if (error != nullptr) throw InputError(fmt::format("Cannot resample from {} Hz: {}.", span.rate, error));
  return result;
}

}  // namespace

ByteSource ByteSource::of_file(const fs::path& path) {
  const auto file = std::make_shared<const File>(File::open(path));
  return {file->size(), [file](std::int64_t offset, std::span<std::byte> bytes) { file->read_at(offset, bytes); }};
}

ByteSource ByteSource::of_memory(std::string bytes) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  return {std::ssize(*held), [held](std::int64_t offset, std::span<std::byte> to) {
            std::ranges::copy(std::as_bytes(std::span(*held)).subspan(offset, to.size()), to.begin());
          }};
}

std::string ByteSource::text(std::int64_t offset, std::int64_t count) const {
  std::string bytes(count, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::int64_t AudioSpan::samples() const { return ((frames * kSampleRate) + rate - 1) / rate; }

AudioSpan AudioSpan::between(double start_seconds, std::optional<double> end_seconds) const {
  constexpr double kOvershoot = 0.5;
  const double seconds = static_cast<double>(frames) / static_cast<double>(rate);
  const double end = end_seconds.value_or(seconds);
  const auto frame_at = [&](double time) { return std::llround(std::min(time, seconds) * static_cast<double>(rate)); };
  const bool is_inside = start_seconds >= 0 && end >= 0 && end <= seconds + kOvershoot;
  if (!is_inside || frame_at(start_seconds) >= frame_at(end)) {
    throw InputError(fmt::format("There is no segment from {:g} s to {:g} s in a recording of {:g} s.", start_seconds,
                                 end, seconds));
  }
  return {rate, frame_at(start_seconds), frame_at(end) - frame_at(start_seconds)};
}

bool is_audio_extension(std::string_view ending) {
  constexpr std::array<std::string_view, 8> kExtensions = {".wav", ".flac", ".mp3", ".ogg",
                                                           ".oga", ".opus", ".m4a", ".wma"};
  return std::ranges::find(kExtensions, ending) != kExtensions.end();
}

void check_audio_extension(std::string_view ending) {
  if (ending == ".m4a" || ending == ".wma") throw_unsupported_format(ending.substr(1));
}

AudioSpan measure_audio(const ByteSource& bytes) {
  constexpr std::int64_t kMaxFrames = std::int64_t{1} << 40;
  Decoder decoder(bytes);
  decoder.check_complete();
  const SF_INFO& info = decoder.info();
  AudioSpan span{.rate = info.samplerate, .frames = info.frames};
  // An MP3's length may be a guess from its size, and a file that was written to a pipe gives none.
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG || info.frames > kMaxFrames) {
    span.frames = 0;
    while (const std::int64_t values = std::ssize(decoder.next(kBlockFrames))) span.frames += values / info.channels;
  }
  if (span.frames <= 0) throw InputError("The audio has no samples.");
  return span;
}

std::vector<float> decode_audio(const ByteSource& bytes, const AudioSpan& span) {
  constexpr float kMaxAmplitude = 1e10F;
  Decoder decoder(bytes);
  if (decoder.info().samplerate != span.rate) throw InputError("The audio has changed since it was indexed.");
  const int channels = decoder.info().channels;
  decoder.skip_to(span.first);
  std::vector<float> waveform;
  while (std::ssize(waveform) < span.frames) {
    const std::span<const float> block = decoder.next(span.frames - std::ssize(waveform));
    if (block.empty()) {
      throw InputError(fmt::format("The audio ends after {} of its {} samples.", waveform.size(), span.frames));
    }
    for (auto frame = block.begin(); frame != block.end(); frame += channels) {
      waveform.push_back(std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels));
    }
  }
  if (!std::ranges::all_of(waveform, [](float sample) { return std::abs(sample) < kMaxAmplitude; })) {
    throw InputError("The audio has samples that are not numbers, or are far out of range.");
  }
  if (span.rate == kSampleRate) return waveform;
  return resampled(waveform, span);
}

std::string encode_wav(std::span<const float> waveform) {
  std::string bytes;
  const auto put = [&](std::int64_t number, int size) {
    for (int i = 0; i < size; ++i) bytes.push_back(static_cast<char>(number >> (8 * i)));
  };
  bytes += "RIFF";
  put(36 + (2 * std::ssize(waveform)), 4);
  bytes += "WAVEfmt ";
  put(16, 4);
  put(1, 2);  // PCM
  put(1, 2);  // Channels
  put(kSampleRate, 4);
  put(2 * kSampleRate, 4);
  put(2, 2);   // Bytes per frame
  put(16, 2);  // Bits per sample
  bytes += "data";
  put(2 * std::ssize(waveform), 4);
  for (const float sample : waveform) put(std::lround(std::clamp(sample * 32768, -32768.0F, 32767.0F)), 2);
  return bytes;
}

}  // namespace trainyard
