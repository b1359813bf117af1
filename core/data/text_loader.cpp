#include <fmt/format.h>

#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache_folder.h"
#include "data/loaders.h"
#include "data/text_samples.h"
#include "data/tokenise.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Raise it with any change to the token files, or to the samples that readers, tokenizers and templates give.
constexpr int kCacheVersion = 2;

/// Of all that decides the samples. Names and places of files are not among it.
std::string cache_key(const std::vector<DataFile>& files, const Recipe& recipe, const TextFormat& format,
                      const ProgressSink& progress) {
  const DataSettings& data = recipe.data;
  Hasher hasher;
  hasher.add(json_line({kCacheVersion, format.fingerprint(), recipe.task, data.columns, data.max_length,
                        data.on_bad_row, data.on_long_row, data.encoding, data.delimiter,
                        recipe.task == Task::kPretrain && !data.weights.empty()}));
  for (std::int64_t done = 0; const DataFile& file : files) {
    if (progress) progress({"Looking the data up in the cache", done++, std::ssize(files)});
    hasher.add(json_line({content_hash(file.path), file.format, file.source, file.rows}));
  }
  return hasher.digest();
}

}  // namespace

Loaded load_samples(const TextFormat& format, const Recipe& recipe, const std::string& key,
                    const std::vector<fs::path>& /*sources*/, const ProgressSink& progress) {
  std::vector<std::string> notices;
  const std::vector<DataFile> files = find_data_files(recipe, key, notices);
  const std::string name = cache_key(files, recipe, format, progress);
  const auto build = [&](const fs::path& folder) {
    Json facts = tokenise(files, recipe, format, folder, progress);
    if (cache_key(files, recipe, format, {}) != name) {
      throw SettingError(key, "A file changed while it was being read. Start again once it is complete.");
    }
    return facts;
  };
  CacheEntry entry = CacheEntry::open(name, build, progress);

  std::vector<std::string> paths;
  std::map<std::string, std::string> present_names;
  for (const DataFile& file : files) {
    present_names.emplace(entry.facts().at("files").at(paths.size()), file.path.string());
    paths.push_back(file.path.string());
  }
  Loaded loaded{.source_ends = entry.facts().at("source_sizes"),
                .report = row_report_from(entry.facts().at("report"), present_names)};
  if (loaded.report.read == 0) throw SettingError(key, fmt::format("There are no rows in {}.", paths.front()));
  std::partial_sum(loaded.source_ends.begin(), loaded.source_ends.end(), loaded.source_ends.begin());
  loaded.notices = std::move(notices);
  std::ranges::copy(loaded.report.sentences(recipe.data), std::back_inserter(loaded.notices));
  if (!entry.is_kept()) {
    loaded.notices.push_back(
        fmt::format("{} cannot be written, so {} is tokenised at every start. Name another folder "
                    "in TRAINYARD_DATA_CACHE.",
                    data_cache_folder().string(), key));
  }
  const auto samples = std::make_shared<const TextSamples>(std::move(entry), std::move(paths));
  loaded.samples = samples;
  if (samples->entry().facts().at("splits_rows").get<bool>()) {
    for (std::int64_t index = 0; const RowRecord& row : samples->rows()) {
      if (row.continues == 0) loaded.row_starts.push_back(index);
      ++index;
    }
    loaded.row_starts.push_back(samples->size());
  }
  loaded.origin = [samples](std::int64_t index) { return samples->origin_of(samples->place(index)); };
  return loaded;
}

}  // namespace trainyard
