#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainyard {

/// The files of a Kaldi data folder. Each line is a key, white space, and the rest.
struct KaldiFiles {
  std::filesystem::path wav_scp;
  std::filesystem::path text;
  std::filesystem::path segments;  ///< May be empty.
};

struct KaldiUtterance {
  struct Segment {
    double start_seconds = 0;
    std::optional<double> end_seconds;  ///< Empty for the end of the recording (-1 in Kaldi).
  };

  std::string key;
  std::string transcript;
  std::string audio;  ///< As written in wav.scp.
  std::optional<Segment> segment;
  std::int64_t line = 0;  ///< In `text`.
};

struct KaldiCorpus {
  std::vector<KaldiUtterance> utterances;  ///< In the order of `text`.
  std::vector<std::string> notices;        ///< About keys that appear in only one file.

  /// Throws FileError for a malformed line, a key that comes twice, and files that share no key.
  static KaldiCorpus read(const KaldiFiles& files);
};

}  // namespace trainyard
