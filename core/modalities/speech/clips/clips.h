#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/io/row_report.h"
#include "data/origins.h"

namespace trainyard {

class ClipIndex;
struct ClipFile;

/// One utterance.
struct Clip {
  std::string key;
  std::string file;  ///< The shard, the list, or the audio file itself.
  std::optional<std::string> transcript;
  std::int64_t samples = 0;  ///< The length at 16 kHz.
  std::int64_t line = 0;     ///< The line in its list, or 0.

  [[nodiscard]] SampleOrigin origin() const {
    return line > 0 ? SampleOrigin{file, line} : SampleOrigin{file + ": " + key};
  }
  /// Returns a note that prints as "shard: key: problem".
  [[nodiscard]] RowNote note(const std::string& problem) const { return {file, line, key + ": " + problem}; }
};

/// The utterances of some shards, lists or audio files, in their order. Cheap to copy, and safe to read from several
/// threads.
class Clips {
 public:
  /// `key` is the setting that errors name, and `encoding` is data.encoding. Throws InputError, also if no utterance is
  /// readable.
  static Clips open(const std::string& key, const std::vector<std::filesystem::path>& sources,
                    const ProgressSink& progress, const std::string& encoding = "");

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Clip clip(std::int64_t index) const;
  /// Decodes the clip to exactly Clip::samples mono samples at 16 kHz. Throws InputError, which names the shard and the
  /// key.
  [[nodiscard]] std::vector<float> waveform(std::int64_t index) const;
  /// Notices about what was left out: other splits and unreadable utterances.
  [[nodiscard]] std::vector<std::string> notices() const;
  /// Only the notices about other splits.
  [[nodiscard]] std::vector<std::string> split_notices() const;

  [[nodiscard]] const std::vector<ClipFile>& files() const;
  [[nodiscard]] const ClipIndex& index() const;

 private:
  struct Store;
  std::shared_ptr<Store> store_;
};

}  // namespace trainyard
