#include "data/clip_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "audio/decode.h"
#include "base/error.h"
#include "base/files.h"
#include "data/clip_lists.h"
#include "data/paths.h"

namespace trainyard {
namespace {

using enum ClipFile::Kind;

bool is_shard(const fs::path& path) {
  constexpr std::array<std::string_view, 5> kPacked = {".gz", ".bz2", ".xz", ".zst", ".lz4"};
  const std::string ending = extension(path);
  if (std::ranges::find(kPacked, ending) != kPacked.end()) return extension(path.stem()) == ".tar";
  return ending == ".tar" || ending == ".tgz";
}

bool is_audio(const fs::path& path) { return is_audio_ending(extension(path)); }
bool is_json_lines(const fs::path& path) { return extension(path) == ".jsonl"; }

/// WeNet calls both kinds of list data.list, so the first line decides.
void add_list(const fs::path& list, std::vector<ClipFile>& files) {
  const std::size_t before = files.size();
  for_each_line(list, [&](std::int64_t line, std::string_view text) {
    if (files.size() == before && text.starts_with('{')) {
      files.push_back({list, kList});
      return false;
    }
    try {
      const fs::path path = listed_path(list, std::string(text));
      std::error_code unreadable;
      if (!fs::is_regular_file(path, unreadable)) {
        throw InputError(
            fmt::format("There is no shard {}. A list has one shard's path a line, or one JSON object "
                        "with key, wav and txt.",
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

void add_file(const fs::path& path, std::vector<ClipFile>& files) {
  std::error_code unreadable;
  if (fs::is_other(path, unreadable)) {
    throw FileError(path, "This is a pipe or a device, which cannot be read twice. Save the data in a file.");
  }
  if (is_shard(path) || is_audio(path)) {
    files.push_back({path, is_shard(path) ? kShard : kAudio});
  } else if (extension(path) == ".scp") {
    throw FileError(path, "Pack it first: trainyard shard --wav-scp FILE --text FILE --out FOLDER.");
  } else {
    add_list(path, files);
  }
}

/// Only one kind is taken, since a folder often holds both shards and what they were made of.
std::vector<fs::path> chosen_below(const std::string& key, const fs::path& folder) {
  if (fs::exists(folder / "data.list")) return {folder / "data.list"};
  const std::vector<fs::path> all = files_below(folder);
  for (const auto is_wanted : {is_shard, is_json_lines, is_audio}) {
    std::vector<fs::path> chosen;
    std::ranges::copy_if(all, std::back_inserter(chosen), is_wanted);
    if (!chosen.empty()) return chosen;
  }
  throw SettingError(
      key, fmt::format("The folder {} holds no data.list, tar shard, JSONL list or audio file.", folder.string()));
}

}  // namespace

std::vector<ClipFile> find_clip_files(const std::string& key, const std::vector<fs::path>& sources) {
  if (sources.empty()) throw SettingError(key, "Name a data.list, shards, a JSONL list or audio files.");
  std::vector<ClipFile> files;
  for (std::size_t source = 0; source < sources.size(); ++source) {
    const std::size_t first = files.size();
    for (const fs::path& match : expand_sources(key, {sources[source]})) {
      for (const fs::path& path : is_folder(match) ? chosen_below(key, match) : std::vector{match})
        add_file(path, files);
    }
    for (std::size_t i = first; i < files.size(); ++i) files[i].source = source;
  }
  return files;
}

fs::path listed_path(const fs::path& list, std::string name) {
  constexpr std::string_view kFileScheme = "file://";
  if (name.starts_with(kFileScheme)) name.erase(0, kFileScheme.size());
  if (name.ends_with('|') || name.starts_with("pipe:")) {
    throw InputError("This is a command, and Trainyard runs none. Save its output in a file, and name that.");
  }
  if (name.find("://") != std::string::npos) {
    throw InputError(fmt::format("{} is an address. Download the file, and name its path.", name));
  }
  const fs::path beside = list.parent_path() / name;
  std::error_code unreadable;
  return fs::absolute(!fs::exists(beside, unreadable) && fs::exists(name, unreadable) ? fs::path(name) : beside);
}

}  // namespace trainyard
