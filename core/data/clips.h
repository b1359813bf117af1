#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "data/origins.h"
#include "data/row_report.h"

namespace trainyard {

class ClipIndex;
struct ClipFile;

/// One utterance.
struct Clip {
  std::string key;
  std::string file;  ///< Its shard, its list, or the audio file itself.
  std::optional<std::string> transcript;
  std::int64_t samples = 0;  ///< At 16 kHz.
  std::int64_t line = 0;     ///< In its list, if it has one.

  [[nodiscard]] SampleOrigin origin() const {
    return line > 0 ? SampleOrigin{file, line} : SampleOrigin{file + ": " + key};
  }
  /// Reads "shard: key: problem".
  [[nodiscard]] RowNote note(const std::string& problem) const { return {file, line, key + ": " + problem}; }
};

/// The utterances of some shards, lists or audio files, in their order. Cheap to copy, and safe to read from several
/// threads.
class Clips {
 public:
  /// `key` is the setting to blame, and `encoding` a recipe's data.encoding. Throws InputError, also when no utterance
  /// can be read.
  static Clips open(const std::string& key, const std::vector<std::filesystem::path>& sources,
                    const ProgressSink& progress, const std::string& encoding = "");

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Clip clip(std::int64_t index) const;
  /// Mono, at 16 kHz, and exactly as long as its Clip says. Throws InputError, which names the shard and the key.
  [[nodiscard]] std::vector<float> waveform(std::int64_t index) const;
  /// Sentences on what is left out: other splits, and what could not be read.
  [[nodiscard]] std::vector<std::string> notices() const;
  /// Those on other splits alone.
  [[nodiscard]] std::vector<std::string> split_notices() const;

  [[nodiscard]] const std::vector<ClipFile>& files() const;
  [[nodiscard]] const ClipIndex& index() const;

 private:
  struct Store;
  std::shared_ptr<Store> store_;
};

}  // namespace trainyard
