#include "hub/model_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "base/error.h"
#include "hub/cached_model.h"
#include "hub/tensor_reader.h"

namespace trainyard {
namespace {

using Names = std::span<const char* const>;

// A model has the first, and a repository of only a tokenizer has the second.
constexpr std::array kMainFiles = {"config.json", "tokenizer.json"};
constexpr std::array kOptionalFiles = {"generation_config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "chat_template.jinja",
                                       "additional_chat_templates/tool_use.jinja",
                                       "tokenizer.model"};
// What stands in for tokenizer.json, beside tokenizer.model.
constexpr std::array kOlderVocabularyFiles = {"qwen.tiktoken", "vocab.json", "merges.txt", "added_tokens.json"};
// One of these tells that a repository is of use, and at which commit.
constexpr std::array kTellingFiles = {"config.json", "tokenizer.json", "tokenizer_config.json", "adapter_config.json"};

bool is_name_part(std::string_view part) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !part.empty() && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char letter) { return is_word(letter) || letter == '-' || letter == '.'; }) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

/// NAME or OWNER/NAME, by the hub's rules.
bool is_hub_name(std::string_view source) {
  const std::size_t slash = source.find('/');
  if (slash == std::string_view::npos) return is_name_part(source);
  return is_name_part(source.substr(0, slash)) && is_name_part(source.substr(slash + 1));
}

/// Completes a model's snapshot. It stays at the cached commit, and asks the hub only about files that the cache does
/// not know, so every rank and every resume gets the same model.
class Snapshot {
 public:
  Snapshot(const HubEnvironment& hub, const std::string& name, ProgressSink progress)
      : name_(name),
        offline_(hub.offline),
        remote_(hub, name),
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
  [[nodiscard]] std::optional<RemoteFile> look_up(const std::string& revision, const std::string& file) const {
    if (offline_) {
      throw HubRefusal(fmt::format(
          "{} is not wholly in the cache, and HF_HUB_OFFLINE forbids downloads. Unset it, or use a model folder.",
          name_));
    }
    return remote_.look_up(revision, file);
  }

  [[nodiscard]] std::string choose_commit() const {
    if (const auto commit = cache_.commit()) return *commit;
    if (progress_) progress_({.task = "Looking up " + name_});
    for (const char* file : kTellingFiles) {
      if (const auto found = look_up("main", file)) {
        cache_.set_commit(found->commit);
        return found->commit;
      }
    }
    throw remote_.not_found();
  }

  [[nodiscard]] bool holds(const std::string& file) const { return fs::exists(cache_.snapshot(commit_) / file); }
  [[nodiscard]] bool is_settled(const std::string& file) const {
    return holds(file) || cache_.known_absent(commit_, file);
  }

  /// Whether the model has the file.
  bool fetch(const std::string& file) {
    if (is_settled(file)) return holds(file);
    const auto found = look_up(commit_, file);
    if (!found) {
      cache_.mark_absent(commit_, file);
      return false;
    }
    if (found->commit != commit_) {
      throw HubRefusal(fmt::format("The hub offers {} of {} only at another revision. Delete {} to get that one.", file,
                                   name_, cache_.snapshot(commit_).parent_path().parent_path().string()));
    }
    cache_.add(*found, remote_, progress_);
    return true;
  }

  /// Other tools leave no mark of files that they never asked for, so with the hub out of reach those count as absent
  /// if the cache is `usable` as it is.
  void fetch_optional(Names files, bool usable) {
    try {
      for (const char* file : files) fetch(file);
    } catch (const NetworkError&) {
      if (!usable) throw;
    } catch (const HubRefusal&) {
      if (!usable) throw;
    }
  }

  void fetch_description() {
    // Optional files come first, so that main files in the cache vouch for them.
    fetch_optional(kOptionalFiles, std::ranges::all_of(kMainFiles, [&](const char* file) { return is_settled(file); }));
    for (const char* file : kMainFiles) fetch(file);
    if (holds("tokenizer.json")) return;
    const bool has_vocabulary = holds("tokenizer.model") || holds("qwen.tiktoken") || holds("merges.txt");
    fetch_optional(kOlderVocabularyFiles, has_vocabulary);
  }

  /// The best of `choices` that the cache holds, or else the best that the hub has.
  void fetch_weights(Names choices) {
    auto chosen = std::ranges::find_if(choices, [&](const char* file) { return holds(file); });
    if (chosen == choices.end()) chosen = std::ranges::find_if(choices, [&](const char* file) { return fetch(file); });
    if (chosen == choices.end()) {
      throw HubRefusal(
          fmt::format("{} has no weights that Trainyard reads: no {}.", name_, fmt::join(choices, " or ")));
    }
    if (!std::string_view(*chosen).ends_with(".json")) return;
    for (const std::string& shard : shard_names(cache_.snapshot(commit_) / *chosen)) {
      if (!fetch(shard)) throw HubRefusal(fmt::format("{} lacks {}, which its index lists.", name_, shard));
    }
  }

  std::string name_;
  bool offline_;
  RemoteModel remote_;
  CachedModel cache_;
  ProgressSink progress_;
  std::string commit_;
};

}  // namespace

fs::path find_model_folder(const std::string& key, const std::string& source, ModelFiles files,
                           const ProgressSink& progress) {
  std::error_code unreadable;
  const fs::file_status status = fs::status(source, unreadable);
  if (fs::is_directory(status)) return fs::absolute(source);
  if (fs::exists(status)) throw SettingError(key, fmt::format("{} is a file. Name the model's folder.", source));
  if (!is_hub_name(source)) {
    throw SettingError(key, fmt::format("There is no folder {}. Give a model's folder, or a hub name such as "
                                        "openai-community/gpt2.",
                                        source));
  }

  const HubEnvironment hub = HubEnvironment::read();
  try {
    return Snapshot(hub, source, progress).complete(files);
  } catch (const HubRefusal& refusal) {
    throw SettingError(key, refusal.what());
  } catch (const NetworkError& error) {
    throw SettingError(key, fmt::format("Cannot download {} from {}: {}. Check the connection and try again (what "
                                        "arrived is kept), or use a model folder.",
                                        source, hub.endpoint, error.what()));
  } catch (const std::system_error& error) {
    throw SettingError(key, fmt::format("Cannot keep {} in the cache {}: {}. Make room there, or set HF_HUB_CACHE to "
                                        "another folder.",
                                        source, hub.cache.string(), error.code().message()));
  }
}

}  // namespace trainyard
