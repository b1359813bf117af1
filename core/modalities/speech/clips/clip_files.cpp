#include "modalities/speech/clips/clip_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include "audio/decode.h"
#include "base/error.h"
#include "base/files.h"
#include "data/io/media_tables.h"
#include "data/io/paths.h"
#include "modalities/speech/clips/clip_lists.h"

namespace trainyard {
namespace {

using enum ClipFile::Kind;

bool is_shard(const fs::path& path) {
  constexpr std::array<std::string_view, 5> kCompressed = {".gz", ".bz2", ".xz", ".zst", ".lz4"};
  const std::string ending = extension(path);
  if (std::ranges::find(kCompressed, ending) != kCompressed.end()) return extension(path.stem()) == ".tar";
  return ending == ".tar" || ending == ".tgz";
}

bool is_audio(const fs::path& path) { return is_audio_extension(extension(path)); }
bool is_json_lines(const fs::path& path) { return extension(path) == ".jsonl"; }

/// Excludes the cache-*.arrow files in which the datasets library stores the results of map().
bool is_table_of_rows(const fs::path& path) {
  return is_arrow_table(path) && !(path.filename().string().starts_with("cache-") && extension(path) == ".arrow");
}

/// WeNet calls both kinds of list data.list, so the first line decides.
void add_list(const fs::path& list, const std::string& encoding, std::vector<ClipFile>& files) {
  const std::size_t before = files.size();
  for_each_line(list, encoding, [&](std::int64_t line, std::string_view text) {
    if (files.size() == before && text.starts_with('{')) {
      files.push_back({list, kList});
      return false;
    }
    try {
      const fs::path path = listed_path(list, std::string(text));
      std::error_code unreadable;
      if (!fs::is_regular_file(path, unreadable)) {
        throw InputError(
            fmt::format("There is no shard {}. Each line of a list must be the path of a shard, or a JSON object with "
                        "key, wav and txt.",
                        path.string()));
      }
      files.push_back({path, is_audio(path) ? kAudio : kShard});
    } catch (const InputError& error) {
      throw FileError(list, line, error.what());
    }
    return true;
  });
  if (files.size() == before) throw FileError(list, "The list is empty.");
}

void add_file(const fs::path& path, const std::string& encoding, std::vector<ClipFile>& files) {
  std::error_code unreadable;
  if (fs::is_other(path, unreadable)) {
    throw FileError(path, "This is a pipe or a device, which cannot be read twice. Save the data in a file.");
  }
  if (is_shard(path) || is_audio(path)) {
    files.push_back({path, is_shard(path) ? kShard : kAudio});
  } else if (is_media_table(path)) {
    files.push_back({path, kTable});
  } else if (extension(path) == ".scp") {
    throw FileError(path, "Pack it first: trainyard shard --wav-scp FILE --text FILE --out FOLDER.");
  } else {
    add_list(path, encoding, files);
  }
}

/// Takes only one kind of file, since a folder often holds both shards and the files that they were made from.
std::vector<fs::path> chosen_below(SplitFilter& splits, const fs::path& folder) {
  if (fs::exists(folder / "data.list")) return {folder / "data.list"};
  const std::vector<fs::path> all = files_below(folder);
  for (const auto is_wanted : {is_shard, is_metadata, is_json_lines, is_table_of_rows, is_audio}) {
    std::vector<fs::path> chosen;
    std::ranges::copy_if(all, std::back_inserter(chosen), is_wanted);
    if (chosen.empty()) continue;
    if (is_wanted == is_metadata) chosen = metadata_among(chosen);
    return splits.select(chosen, [&](const fs::path& file) { return file.lexically_relative(folder); });
  }
  throw SettingError(
      splits.key(),
      fmt::format("The folder {} holds no data.list, tar shard, metadata file, JSONL list, Parquet file or audio file.",
                  folder.string()));
}

void add_folder(SplitFilter& splits, const fs::path& folder, const std::string& encoding,
                std::vector<ClipFile>& files) {
  for (const fs::path& path : chosen_below(splits, folder)) {
    std::vector<ClipFile> found;
    add_file(path, encoding, found);
    // A data.list may name every shard in its folder.
    const auto inside_folder = [&](const fs::path& file) {
      const fs::path relative = file.lexically_normal().lexically_relative(fs::absolute(folder).lexically_normal());
      return file == path || relative.empty() || *relative.begin() == ".." ? fs::path() : relative;
    };
    std::vector<fs::path> listed(found.size());
    std::ranges::transform(found, listed.begin(), &ClipFile::path);
    listed = splits.select(std::move(listed), inside_folder);
    const std::set<fs::path> taken(listed.begin(), listed.end());
    std::ranges::copy_if(found, std::back_inserter(files),
                         [&](const ClipFile& file) { return taken.contains(file.path); });
  }
}

}  // namespace

std::vector<ClipFile> find_clip_files(SplitFilter& splits, const std::vector<fs::path>& sources,
                                      const std::string& encoding) {
  if (sources.empty()) throw SettingError(splits.key(), "Name a folder, a data.list, shards, a table or audio files.");
  std::vector<ClipFile> files;
  for (std::size_t source = 0; source < sources.size(); ++source) {
    const std::size_t first = files.size();
    for (const fs::path& match : splits.expand(sources[source])) {
      if (is_folder(match)) {
        add_folder(splits, match, encoding, files);
      } else {
        add_file(match, encoding, files);
      }
    }
    if (files.size() == first) {
      throw SettingError(splits.key(), fmt::format("Nothing is left to train on. {}", splits.notices().front()));
    }
    for (ClipFile& file : std::span(files).subspan(first)) {
      file.source = source;
      file.encoding = encoding;
      file.rows = splits.for_rows_of(file.path, sources[source]);
    }
  }
  return files;
}

fs::path listed_path(const fs::path& list, std::string name) {
  constexpr std::string_view kFileScheme = "file://";
  if (name.starts_with(kFileScheme)) name.erase(0, kFileScheme.size());
  if (name.ends_with('|') || name.starts_with("pipe:")) {
    throw InputError(
        "This is a command, and Trainyard does not run commands. Save its output to a file and list that file.");
  }
  if (name.find("://") != std::string::npos) {
    throw InputError(fmt::format("{} is a URL. Download the file and list its local path.", name));
  }
  const fs::path beside = list.parent_path() / name;
  std::error_code unreadable;
  return fs::absolute(!fs::exists(beside, unreadable) && fs::exists(name, unreadable) ? fs::path(name) : beside);
}

}  // namespace trainyard
