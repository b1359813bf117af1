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
// A model repo has config.json; a tokenizer-only repo has tokenizer.json.
constexpr std::array kMainFiles = {"config.json", "tokenizer.json"};
constexpr std::array kOptionalFiles = {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
                                       kTemplateFile, "additional_chat_templates/tool_use.jinja"};
// With tokenizer.model, the alternatives to tokenizer.json.
constexpr std::array kLegacyVocabularyFiles = {"added_tokens.json", "qwen.tiktoken", "vocab.json", "merges.txt"};
// Finding any of these shows that the repo is usable, and resolves the revision to a commit.
constexpr std::array kProbeFiles = {"config.json", "tokenizer.json", "tokenizer_config.json", "adapter_config.json"};
// Any one of these holds a vocabulary.
constexpr std::array kVocabularyFiles = {"tokenizer.json", "tokenizer.model", "qwen.tiktoken", "merges.txt"};

/// A file is needed that is not in the cache, and downloads are disabled.
class OfflineError : public HubError {
 public:
  using HubError::HubError;
};

/// Downloads the missing files of a snapshot. It stays at the cached commit and requests only files that the cache has
/// no record of, so every rank and every resume gets the same model.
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
      fetch_configs();
      if (files == ModelFiles::kAll) fetch_weights(kModelWeightFiles);
    }
    return cache_.snapshot(commit_);
  }

 private:
  [[nodiscard]] Lookup look_up(const std::string& revision, const std::string& file, bool is_optional) const {
    if (!offline_) return remote_.look_up(revision, file, is_optional);
    if (is_optional) return {};
    throw OfflineError(fmt::format(
        "{} is not fully cached, and HF_HUB_OFFLINE disables downloads. Unset it, or use a local model folder.",
        name_.text()));
  }

  [[nodiscard]] std::string choose_commit() const {
    if (const auto commit = cache_.commit()) return *commit;
    if (progress_) progress_({.task = "Looking up " + name_.text()});
    for (const char* file : kProbeFiles) {
      const auto found = look_up(name_.revision, file, false).file;
      if (!found) continue;
      if (name_.is_commit_hash() && found->commit != name_.revision) {
        throw HubError(fmt::format("The hub resolved {} to another commit, {}.", name_.text(), found->commit));
      }
      cache_.set_commit(found->commit);
      return found->commit;
    }
    throw remote_.not_found();
  }

  [[nodiscard]] bool is_cached(const std::string& file) const { return fs::exists(cache_.snapshot(commit_) / file); }
  [[nodiscard]] bool is_known(const std::string& file) const {
    return is_cached(file) || cache_.known_absent(commit_, file);
  }

  /// Downloads the file if needed. Returns whether the repo has it.
  bool fetch(const std::string& file, bool is_optional = false) {
    if (is_known(file)) return is_cached(file);
    const auto [found, missing_at_commit] = look_up(commit_, file, is_optional);
    has_reached_hub_ = true;
    // The .no_exist marker is permanent, and transformers trusts it too.
    if (missing_at_commit == commit_) cache_.mark_absent(commit_, file);
    if (!found) return false;
    if (found->commit != commit_) {
      throw HubError(fmt::format("The hub has {} of {} only at another revision. Delete {} to download that revision.",
                                 file, name_.text(), cache_.snapshot(commit_).parent_path().parent_path().string()));
    }
    cache_.add(*found, remote_, progress_);
    return true;
  }

  /// Whether the cached config is that of a vision-language model, which has a processor.
  [[nodiscard]] bool has_text_config() const {
    const std::string config = read_file(cache_.snapshot(commit_) / "config.json");
    return config.find("\"text_config\"") != std::string::npos;
  }

  /// The cache has no record of a file that another tool never requested, or that got a bare 404. If a tokenizer is
  /// cached, such a file counts as absent while the hub is unreachable. An HTTP error does not count as absence.
  void fetch_configs() {
    const bool is_usable = std::ranges::any_of(kVocabularyFiles, [&](const char* file) { return is_cached(file); }) ||
                           std::ranges::all_of(kMainFiles, [&](const char* file) { return is_known(file); });
    try {
      // Optional files come first, so a cached tokenizer implies that they have been looked up.
      for (const char* file : kOptionalFiles) fetch(file, is_usable);
      if (fetch("config.json", is_usable) && has_text_config()) {
        for (const char* file : kProcessorFiles) fetch(file, is_usable);
        fetch("chat_template.json", is_usable);
      }
      fetch("tokenizer.json", is_usable);
      fetch("tokenizer.model", is_usable);
      if (is_cached("tokenizer.json")) return;
      for (const char* file : kLegacyVocabularyFiles) fetch(file, is_usable);
    } catch (const ConnectionError&) {
      if (!is_usable || has_reached_hub_) throw;
    } catch (const HubError&) {
      // A gated or private model that is already cached stays usable without the token, as in transformers.
      if (!is_usable || has_reached_hub_ || !is_known(kTemplateFile)) throw;
    }
  }

  /// Fetches the first of `choices` that is cached, or else the first that the hub has.
  void fetch_weights(Names choices) {
    auto chosen = std::ranges::find_if(choices, [&](const char* file) { return is_cached(file); });
    if (chosen == choices.end()) chosen = std::ranges::find_if(choices, [&](const char* file) { return fetch(file); });
    if (chosen == choices.end()) {
      throw HubError(
          fmt::format("{} has no weights in a supported format: no {}.", name_.text(), fmt::join(choices, " or ")));
    }
    if (!std::string_view(*chosen).ends_with(".json")) return;
    for (const std::string& shard : shard_names(cache_.snapshot(commit_) / *chosen)) {
      if (!fetch(shard)) throw HubError(fmt::format("{} is missing {}, which its index lists.", name_.text(), shard));
    }
  }

  HubName name_;
  bool offline_;
  RemoteModel remote_;
  CachedModel cache_;
  ProgressSink progress_;
  std::string commit_;
  bool has_reached_hub_ = false;
};

}  // namespace

fs::path find_model_folder(const std::string& key, const std::string& source, ModelFiles files,
                           const ProgressSink& progress) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(source, unreadable);
  if (fs::is_directory(status)) return fs::absolute(source);
  if (fs::exists(status))
    throw SettingError(key, fmt::format("{} is a file. Give the folder of a model or of a run instead.", source));
  std::optional<HubName> name = HubName::parse(source);
  // A run records the path of its snapshot, and the cache may since have been cleared or moved.
  if (!name) name = HubName::of_snapshot(source);
  if (!name) {
    throw SettingError(key, fmt::format("There is no folder {}. Give a model's folder, or a hub name such as "
                                        "openai-community/gpt2 or openai-community/gpt2@REVISION.",
                                        source));
  }

  const HubEnvironment hub = HubEnvironment::read();
  try {
    return Snapshot(hub, *name, progress).complete(files);
  } catch (const OfflineError& error) {
    throw SettingError(key, error.what(), ErrorKind::kNeedsDownload);
  } catch (const HubError& error) {
    throw SettingError(key, error.what());
  } catch (const NetworkError& error) {
    throw SettingError(
        key,
        fmt::format("Cannot download {} from {}: {}. Check the connection and try again (the download will resume), "
                    "use a local model folder, or set HF_HUB_OFFLINE=1 to use only cached files.",
                    source, hub.redacted_endpoint(), error.what()),
        ErrorKind::kNeedsDownload);
  } catch (const std::system_error& error) {
    throw SettingError(key,
                       fmt::format("Cannot write {} to the cache {}: {}. Free up space there, or set HF_HUB_CACHE to "
                                   "another folder.",
                                   source, hub.cache.string(), error.code().message()),
                       error_info(error).kind == ErrorKind::kDiskFull ? ErrorKind::kDiskFull : ErrorKind::kBadSetting);
  }
}

}  // namespace trainyard
