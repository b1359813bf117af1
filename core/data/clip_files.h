#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/media_splits.h"

namespace trainyard {

/// A file that holds utterances, or names them.
struct ClipFile {
  enum class Kind : std::uint8_t { kShard, kList, kAudio, kTable };

  std::filesystem::path path;
  Kind kind = Kind::kShard;
  std::size_t source = 0;  ///< The entry of the setting that named it.
  std::string encoding;    ///< Of a list or a CSV file.
  SplitChoice rows{""};    ///< Which of its rows are taken.
};

/// What `sources` name, in their order, with each data.list replaced by its shards. Throws InputError.
std::vector<ClipFile> find_clip_files(SplitChoice& splits, const std::vector<std::filesystem::path>& sources,
                                      const std::string& encoding);

/// The file that a line of `list` means. A relative path counts from the list's folder, or else, as in Kaldi, from the
/// working directory. Throws InputError for an address or a command.
std::filesystem::path listed_path(const std::filesystem::path& list, std::string name);

}  // namespace trainyard
