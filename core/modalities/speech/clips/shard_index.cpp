#include "modalities/speech/clips/shard_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache/cache_folder.h"
#include "data/io/paths.h"
#include "modalities/speech/clips/clip_lists.h"
#include "modalities/speech/clips/tar.h"

namespace trainyard {
namespace {

struct Utterance {
  std::string key;
  const TarMember* audio = nullptr;
  const TarMember* text = nullptr;
  const TarMember* json = nullptr;
};

using Role = const TarMember* Utterance::*;

/// Returns null for members that are not part of an utterance, such as the "._" files that macOS adds.
Role role_of(const fs::path& name) {
  if (name.filename().string().starts_with("._")) return nullptr;
  const std::string ending = extension(name);
  if (is_audio_extension(ending)) return &Utterance::audio;
  if (ending == ".txt") return &Utterance::text;
  return ending == ".json" ? &Utterance::json : nullptr;
}

std::vector<Utterance> pair_members(const std::vector<TarMember>& members) {
  std::vector<Utterance> utterances;
  std::unordered_map<std::string, std::size_t> latest;
  for (const TarMember& member : members) {
    const Role role = role_of(member.name);
    if (role == nullptr) continue;
    std::string key = member.name.substr(0, member.name.rfind('.'));
    if (key.starts_with("./")) key.erase(0, 2);
    const auto [known, is_new] = latest.try_emplace(key, 0);
    // A repeated key starts a new utterance, as it does in streaming readers.
    if (is_new || utterances[known->second].*role != nullptr) {
      known->second = utterances.size();
      utterances.push_back({.key = key});
    }
    utterances[known->second].*role = &member;
  }
  return utterances;
}

/// Strips WebDataset's extra extensions: "u1" for u1.audio.wav. Numeric parts stay in the key.
std::string base_of(std::string key) {
  const auto is_word = [](std::string_view part) {
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
    };
    return !part.empty() && std::isalpha(static_cast<unsigned char>(part[0])) != 0 &&
           std::ranges::all_of(part, is_plain);
  };
  for (std::size_t dot = key.rfind('.'); dot != std::string::npos && is_word(key.substr(dot + 1));
       dot = key.rfind('.')) {
    key.resize(dot);
  }
  return key;
}

/// Returns the member in `role` that has the bare key, or else the only such member.
const TarMember* sole_member(const std::vector<Utterance*>& parts, const std::string& base, Role role) {
  std::vector<const TarMember*> found;
  for (const Utterance* part : parts) {
    if (part->*role != nullptr && part->key == base) return part->*role;
    if (part->*role != nullptr) found.push_back(part->*role);
  }
  return found.size() == 1 ? found.front() : nullptr;
}

/// Pairs audio that has no transcript of the same name with the transcript of its base name, if that is unambiguous.
void join_by_base(std::vector<Utterance>& utterances) {
  std::unordered_map<std::string, std::vector<Utterance*>> by_base;
  for (Utterance& utterance : utterances) by_base[base_of(utterance.key)].push_back(&utterance);
  const auto has_audio = [](const Utterance* part) { return part->audio != nullptr; };
  for (const auto& [base, parts] : by_base) {
    if (parts.size() == 1 || std::ranges::count_if(parts, has_audio) != 1) continue;
    Utterance& with_audio = **std::ranges::find_if(parts, has_audio);
    if (with_audio.text != nullptr) continue;
    const Utterance joined{base, with_audio.audio, sole_member(parts, base, &Utterance::text),
                           sole_member(parts, base, &Utterance::json)};
    if (joined.text == nullptr && joined.json == nullptr) continue;
    for (Utterance* part : parts) *part = {};
    with_audio = joined;
  }
  std::erase_if(utterances, [](const Utterance& one) { return !one.audio && !one.text && !one.json; });
}

IndexedClip read_utterance(const Utterance& utterance, const ByteSource& tar) {
  const auto content = [&](const TarMember* member) { return tar.text(member->offset, member->size); };
  if (utterance.audio == nullptr) throw InputError("The utterance has a transcript but no audio.");
  check_audio_extension(extension(utterance.audio->name));
  IndexedClip clip{.place = {.offset = utterance.audio->offset, .bytes = utterance.audio->size}, .key = utterance.key};
  std::string audio = content(utterance.audio);
  clip.place.hash = digest_to_number(hash_text(audio));
  clip.place.span = measure_audio(ByteSource::of_memory(std::move(audio)));
  if (utterance.text != nullptr) {
    clip.transcript = clean_transcript(content(utterance.text));
  } else if (utterance.json != nullptr) {
    clip.transcript = transcript_in(parse_object(content(utterance.json)));
  }
  return clip;
}

Json write_index(const fs::path& shard, const fs::path& folder, const ProgressSink& progress) {
  const Tar tar = Tar::open(shard, progress);
  const TarListing listing = list_members(tar);
  ClipIndexWriter writer(folder);
  for (const std::string& error : listing.errors) writer.errors().add({.text = error});
  std::vector<Utterance> utterances = pair_members(listing.members);
  join_by_base(utterances);
  if (utterances.empty() && listing.errors.empty()) writer.errors().add({.text = "The shard holds no utterance."});
  for (const Utterance& utterance : utterances) {
    try {
      writer.add(read_utterance(utterance, tar.bytes));
    } catch (const FileError&) {
      throw;  // An I/O error, which must not be cached as a bad utterance.
    } catch (const InputError& error) {
      writer.errors().add({.text = fmt::format("{}: {}", utterance.key, error.what())});
    }
  }
  return writer.finish();
}

}  // namespace

ClipIndex index_shard(const fs::path& shard, const ProgressSink& progress) {
  const std::string content = content_hash(shard);
  const std::string key = hash_text(json_line({"shard", kClipIndexVersion, content}));
  const auto build = [&](const fs::path& folder) {
    Json metadata = write_index(shard, folder, progress);
    if (content_hash(shard) != content) {
      throw FileError(shard, "The file changed while it was being read. Start again once it is complete.");
    }
    return metadata;
  };
  return ClipIndex(CacheEntry::open(key, build, progress, CacheEntry::Cleanup::kLater));
}

}  // namespace trainyard
