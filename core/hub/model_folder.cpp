#include "hub/model_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/error.h"
#include "hub/cached_model.h"
#include "weights/tensor_reader.h"

namespace trainyard {
namespace {

using Names = std::span<const char* const>;

constexpr const char* kTemplateFile = "chat_template.jinja";
// A model has the first, and a repository of only a tokenizer has the second.
constexpr std::array kMainFiles = {"config.json", "tokenizer.json"};
constexpr std::array kOptionalFiles = {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
                                       kTemplateFile, "additional_chat_templates/tool_use.jinja"};
// What stands in for tokenizer.json, beside tokenizer.model.
constexpr std::array kOlderVocabularyFiles = {"added_tokens.json", "qwen.tiktoken", "vocab.json", "merges.txt"};
// One of these tells that a repository is of use, and at which commit.
constexpr std::array kTellingFiles = {"config.json", "tokenizer.json", "tokenizer_config.json", "adapter_config.json"};
// Any one of these holds a vocabulary.
constexpr std::array kVocabularyFiles = {"tokenizer.json", "tokenizer.model", "qwen.tiktoken", "merges.txt"};

/// Completes a model's snapshot. It stays at the cached commit, and asks the hub only about files that the cache does
/// not know, so every rank and every resume gets the same model.
class Snapshot {
 public:
  Snapshot(const HubEnvironment& hub, const HubName& name, ProgressSink progress)
      : name_(name),
        offline_(hub.offline),
        remote_(hub, name, progress),
        cache_(hub.cache, name),
        progress_(std::move(progress)),
        commit_(choose_commit()) {}

  fs::path complete(ModelFiles files) {
    if (files == ModelFiles::kAdapter) {
      if (fetch("adapter_config.json")) fetch_weights(kAdapterWeightFiles);
    } else {
      fetch_description();
      if (files == ModelFiles::kAll) fetch_weights(kModelWeightFiles);
    }
    return cache_.snapshot(commit_);
  }

 private:
  [[nodiscard]] Lookup look_up(const std::string& revision, const std::string& file, bool can_do_without) const {
    if (!offline_) return remote_.look_up(revision, file, can_do_without);
    if (can_do_without) return {};
    throw HubRefusal(fmt::format(
        "{} is not wholly in the cache, and HF_HUB_OFFLINE forbids downloads. Unset it, or use a model folder.",
        name_.text()));
  }

  [[nodiscard]] std::string choose_commit() const {
    if (const auto commit = cache_.commit()) return *commit;
    if (progress_) progress_({.task = "Looking up " + name_.text()});
    for (const char* file : kTellingFiles) {
      const auto found = look_up(name_.revision, file, false).file;
      if (!found) continue;
      if (name_.names_commit() && found->commit != name_.revision) {
        throw HubRefusal(fmt::format("For {} the hub offers another commit, {}.", name_.text(), found->commit));
      }
      cache_.set_commit(found->commit);
      return found->commit;
    }
    throw remote_.not_found();
  }

  [[nodiscard]] bool holds(const std::string& file) const { return fs::exists(cache_.snapshot(commit_) / file); }
  [[nodiscard]] bool is_settled(const std::string& file) const {
    return holds(file) || cache_.known_absent(commit_, file);
  }

  /// Whether the model has the file.
  bool fetch(const std::string& file, bool can_do_without = false) {
    if (is_settled(file)) return holds(file);
    const auto [found, lacking_commit] = look_up(commit_, file, can_do_without);
    has_heard_ = true;
    // The mark is for good, and transformers believes it too.
    if (lacking_commit == commit_) cache_.mark_absent(commit_, file);
    if (!found) return false;
    if (found->commit != commit_) {
      throw HubRefusal(fmt::format("The hub offers {} of {} only at another revision. Delete {} to get that one.", file,
                                   name_.text(), cache_.snapshot(commit_).parent_path().parent_path().string()));
    }
    cache_.add(*found, remote_, progress_);
    return true;
  }

  /// The cache has no mark of a file that another tool never asked for, or that got a bare 404. If it holds a
  /// tokenizer, such a file counts as absent while there is no hub to ask. A hub that answers with an error may well
  /// have it.
  void fetch_description() {
    const bool is_usable = std::ranges::any_of(kVocabularyFiles, [&](const char* file) { return holds(file); }) ||
                           std::ranges::all_of(kMainFiles, [&](const char* file) { return is_settled(file); });
    try {
      // Optional files come first, so that a tokenizer in the cache vouches for them.
      for (const char* file : kOptionalFiles) fetch(file, is_usable);
      for (const char* file : kMainFiles) fetch(file, is_usable);
      fetch("tokenizer.model", is_usable);
      if (holds("tokenizer.json")) return;
      for (const char* file : kOlderVocabularyFiles) fetch(file, is_usable);
    } catch (const Unreachable&) {
      if (!is_usable || has_heard_) throw;
    } catch (const HubRefusal&) {
      // A gated or private model that came earlier stays usable without the token, as it does in transformers.
      if (!is_usable || has_heard_ || !is_settled(kTemplateFile)) throw;
    }
  }

  /// The best of `choices` that the cache holds, or else the best that the hub has.
  void fetch_weights(Names choices) {
    auto chosen = std::ranges::find_if(choices, [&](const char* file) { return holds(file); });
    if (chosen == choices.end()) chosen = std::ranges::find_if(choices, [&](const char* file) { return fetch(file); });
    if (chosen == choices.end()) {
      throw HubRefusal(
          fmt::format("{} has no weights that Trainyard reads: no {}.", name_.text(), fmt::join(choices, " or ")));
    }
    if (!std::string_view(*chosen).ends_with(".json")) return;
    for (const std::string& shard : shard_names(cache_.snapshot(commit_) / *chosen)) {
      if (!fetch(shard)) throw HubRefusal(fmt::format("{} lacks {}, which its index lists.", name_.text(), shard));
    }
  }

  HubName name_;
  bool offline_;
  RemoteModel remote_;
  CachedModel cache_;
  ProgressSink progress_;
  std::string commit_;
  bool has_heard_ = false;
};

}  // namespace

fs::path find_model_folder(const std::string& key, const std::string& source, ModelFiles files,
                           const ProgressSink& progress) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(source, unreadable);
  if (fs::is_directory(status)) return fs::absolute(source);
  if (fs::exists(status)) throw SettingError(key, fmt::format("{} is a file. Name the model's folder.", source));
  std::optional<HubName> name = HubName::parse(source);
  // A run names the snapshot that it began with, and the cache may since have been emptied or moved.
  if (!name) name = HubName::of_snapshot(source);
  if (!name) {
    throw SettingError(key, fmt::format("There is no folder {}. Give a model's folder, or a hub name such as "
                                        "openai-community/gpt2 or openai-community/gpt2@REVISION.",
                                        source));
  }

  const HubEnvironment hub = HubEnvironment::read();
  try {
    return Snapshot(hub, *name, progress).complete(files);
  } catch (const HubRefusal& refusal) {
    throw SettingError(key, refusal.what());
  } catch (const NetworkError& error) {
    throw SettingError(
        key, fmt::format("Cannot download {} from {}: {}. Check the connection and try again (what "
                         "arrived is kept), use a model folder, or set HF_HUB_OFFLINE=1 to take the cache as it is.",
                         source, hub.shown_endpoint(), error.what()));
  } catch (const std::system_error& error) {
    throw SettingError(key, fmt::format("Cannot keep {} in the cache {}: {}. Make room there, or set HF_HUB_CACHE to "
                                        "another folder.",
                                        source, hub.cache.string(), error.code().message()));
  }
}

}  // namespace trainyard
