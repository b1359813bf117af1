#include <fmt/format.h>

#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/cache_folder.h"
#include "modalities/text/2_read_rows.h"
#include "modalities/text/fields/row_kinds.h"
#include "modalities/text/text_modality.h"
#include "modalities/text/text_samples.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Increment this when the token files change, or the samples that readers, tokenizers and templates produce.
constexpr int kCacheVersion = 4;

/// Hashes everything that determines the samples. File names and locations are not included.
std::string cache_key(const std::vector<DataFile>& files, const Recipe& recipe, const TextFormat& format,
                      const fs::path& exclude, const ProgressSink& progress) {
  const DataSettings& data = recipe.data;
  Hasher hasher;
  hasher.add(json_line({kCacheVersion, format.fingerprint(), row_kind(recipe.task), data.columns, data.max_length,
                        data.on_bad_row, data.on_long_row, data.encoding, data.delimiter,
                        recipe.task == Task::kPretrain && !data.weights.empty()}));
  if (!exclude.empty()) hasher.add(content_hash(exclude));
  for (std::int64_t done = 0; const DataFile& file : files) {
    if (progress) progress({"Checking the cache for the data", done++, std::ssize(files)});
    hasher.add(json_line({content_hash(file.path), file.format, file.source, file.rows}));
  }
  return hasher.digest();
}

}  // namespace

LoadedSamples TextModality::load(const Recipe& recipe, const std::string& key, const std::vector<fs::path>& /*sources*/,
                                 const ProgressSink& progress) const {
  std::vector<std::string> notices;
  const std::vector<DataFile> files = find_data_files(recipe, key, notices);
  // A document cannot be taken out of a window later. Other rows are excluded once the validation rows are held out.
  const fs::path exclude = recipe.task == Task::kPretrain && key == "data.train" ? recipe.data.exclude : "";
  const Exclusions exclusions = exclude.empty() ? Exclusions() : Exclusions::read(exclude);
  const std::string name = cache_key(files, recipe, format(), exclude, progress);
  const auto build = [&](const fs::path& folder) {
    Json metadata = tokenize_files(files, recipe, format(), exclusions, folder, progress);
    if (cache_key(files, recipe, format(), exclude, {}) != name) {
      throw SettingError(key, "A file changed while it was being read. Start again once it is complete.");
    }
    return metadata;
  };
  CacheEntry entry = CacheEntry::open(name, build, progress);

  std::vector<std::string> paths;
  std::map<std::string, std::string> present_names;
  for (const DataFile& file : files) {
    present_names.emplace(entry.metadata().at("files").at(paths.size()), file.path.string());
    paths.push_back(file.path.string());
  }
  LoadedSamples loaded{.source_ends = entry.metadata().at("source_sizes"),
                       .report = row_report_from(entry.metadata().at("report"), present_names),
                       .applied_exclusions = entry.metadata().at("applied_exclusions")};
  if (loaded.report.read == 0) throw SettingError(key, fmt::format("There are no rows in {}.", paths.front()));
  std::partial_sum(loaded.source_ends.begin(), loaded.source_ends.end(), loaded.source_ends.begin());
  if (loaded.report.excluded.count == loaded.report.read) {
    throw SettingError("data.exclude", "It matches every training row, so no sample is left.");
  }
  loaded.notices = std::move(notices);
  std::ranges::copy(loaded.report.notices(recipe.data), std::back_inserter(loaded.notices));
  if (const RowReport& rows = loaded.report; rows.chats > 0 && rows.label_free.count == rows.read) {
    loaded.notices.push_back(advise_for_prompts());
  }
  if (!entry.is_persistent()) {
    loaded.notices.push_back(fmt::format(
        "{} cannot be written, so {} is tokenized at every start. Set TRAINYARD_DATA_CACHE to another folder.",
        data_cache_folder().string(), key));
  }
  const auto samples = std::make_shared<const TextSamples>(std::move(entry), std::move(paths));
  loaded.samples = samples;
  if (samples->entry().metadata().at("splits_rows").get<bool>()) {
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
