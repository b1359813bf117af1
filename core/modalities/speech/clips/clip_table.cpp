#include "modalities/speech/clips/clip_table.h"

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/array_file.h"
#include "data/cache/cache_folder.h"
#include "data/io/media_tables.h"
#include "data/io/paths.h"
#include "modalities/speech/clips/cached_bytes.h"
#include "modalities/speech/clips/clip_index.h"
#include "modalities/speech/clips/clip_lists.h"

namespace trainyard {
namespace {

constexpr const char* kRows = "rows";  ///< One JSON array per line.
constexpr const char* kAudio = "audio";

void write_table(const ClipFile& file, const fs::path& folder) {
  ArrayFile<char> rows(folder / kRows);
  ArrayFile<char> audio(folder / kAudio);
  const MediaColumns& columns = clip_columns();
  read_media_rows(file.path, file.encoding, columns, [&](const MediaRow& row) {
    Json fields = {{columns.files.front(), row.name}};
    for (const std::string& name : columns.others) {
      if (row.fields.contains(name) && row.fields[name].is_primitive()) fields[name] = row.fields[name];
    }
    const std::string_view bytes = row.bytes.value_or("");
    rows.add_all(
        json_line(Json::array({row.line, row.error, fields, row.bytes.has_value(), audio.size(), bytes.size()})));
    rows.add('\n');
    audio.add_all(bytes);
  });
  if (rows.size() == 0) throw FileError(file.path, "The table has no rows.");
  rows.finish();
  audio.finish();
}

}  // namespace

ClipTable::ClipTable(const ClipFile& file, const ProgressSink& progress) {
  const fs::path& path = file.path;
  const std::string content = content_hash(path);
  const auto build = [&](const fs::path& folder) {
    write_table(file, folder);
    if (content_hash(path) != content) {
      throw FileError(path, "The file changed while it was being read. Start again once it is complete.");
    }
    return Json::object();
  };
  const std::string key =
      hash_text(json_line({"clip table", kClipIndexVersion, extension(path), file.encoding, content}));
  entry_ = std::make_shared<const CacheEntry>(CacheEntry::open(key, build, progress, CacheEntry::Cleanup::kLater));
}

void ClipTable::for_each_row(const std::function<void(const Row&)>& take) const {
  const std::span<const char> rows = entry_->array<char>(kRows);
  for (std::string_view rest(rows.data(), rows.size()); !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
    const Json row = Json::parse(rest.substr(0, rest.find('\n')));
    take({row[0], row[1], row[2], row[3], row[4], row[5]});
  }
}

ByteSource ClipTable::audio() const { return cached_bytes(entry_, kAudio); }

}  // namespace trainyard
