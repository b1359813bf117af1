#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/io/splits.h"

namespace trainyard {

/// A file that contains utterances, or lists them.
struct ClipFile {
  enum class Kind : std::uint8_t { kShard, kList, kAudio, kTable };

  std::filesystem::path path;
  Kind kind = Kind::kShard;
  std::size_t source = 0;  ///< Which entry of data.train or data.validation it came from.
  std::string encoding;    ///< For a list or a CSV file.
  SplitFilter rows{""};    ///< Selects the rows of the wanted split.
};

/// Returns the files that `sources` name, in order, with each data.list replaced by its shards. Throws InputError.
std::vector<ClipFile> find_clip_files(SplitFilter& splits, const std::vector<std::filesystem::path>& sources,
                                      const std::string& encoding);

/// Resolves a path found in `list`: relative to the list's folder or else, as in Kaldi, to the working directory.
/// Throws InputError for a URL or a shell command.
std::filesystem::path listed_path(const std::filesystem::path& list, std::string name);

}  // namespace trainyard
