#include "data/shard_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "data/cache_folder.h"
#include "data/clip_lists.h"
#include "data/paths.h"
#include "data/tar.h"

namespace trainyard {
namespace {

struct Utterance {
  std::string key;
  const TarMember* audio = nullptr;
  const TarMember* text = nullptr;
  const TarMember* json = nullptr;
};

using Role = const TarMember* Utterance::*;

/// Null for what is no part of an utterance, such as the "._" files that macOS adds.
Role role_of(const fs::path& name) {
  if (name.filename().string().starts_with("._")) return nullptr;
  const std::string ending = extension(name);
  if (is_audio_ending(ending)) return &Utterance::audio;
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
    // A key that comes again is another utterance, as it is to readers that stream.
    if (is_new || utterances[known->second].*role != nullptr) {
      known->second = utterances.size();
      utterances.push_back({.key = key});
    }
    utterances[known->second].*role = &member;
  }
  return utterances;
}

/// Without the words that WebDataset lets stand before an ending: "u1" for u1.audio.wav. Numbers are part of the key.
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

/// The member in `role` that has the bare key, or else the only one.
const TarMember* sole_member(const std::vector<Utterance*>& parts, const std::string& base, Role role) {
  std::vector<const TarMember*> found;
  for (const Utterance* part : parts) {
    if (part->*role != nullptr && part->key == base) return part->*role;
    if (part->*role != nullptr) found.push_back(part->*role);
  }
  return found.size() == 1 ? found.front() : nullptr;
}

/// Gives audio that has no transcript under its own name that of its base, where no other audio could be meant.
void join_by_base(std::vector<Utterance>& utterances) {
  std::unordered_map<std::string, std::vector<Utterance*>> by_base;
  for (Utterance& utterance : utterances) by_base[base_of(utterance.key)].push_back(&utterance);
  const auto has_audio = [](const Utterance* part) { return part->audio != nullptr; };
  for (const auto& [base, parts] : by_base) {
    if (parts.size() == 1 || std::ranges::count_if(parts, has_audio) != 1) continue;
    Utterance& heard = **std::ranges::find_if(parts, has_audio);
    if (heard.text != nullptr) continue;
    const Utterance joined{base, heard.audio, sole_member(parts, base, &Utterance::text),
                           sole_member(parts, base, &Utterance::json)};
    if (joined.text == nullptr && joined.json == nullptr) continue;
    for (Utterance* part : parts) *part = {};
    heard = joined;
  }
  std::erase_if(utterances, [](const Utterance& one) { return !one.audio && !one.text && !one.json; });
}

IndexedClip read_utterance(const Utterance& utterance, const ByteSource& tar) {
  const auto content = [&](const TarMember* member) { return tar.text(member->offset, member->size); };
  if (utterance.audio == nullptr) throw InputError("It has a transcript but no audio.");
  check_audio_ending(extension(utterance.audio->name));
  IndexedClip clip{.place = {.offset = utterance.audio->offset, .bytes = utterance.audio->size}, .key = utterance.key};
  std::string audio = content(utterance.audio);
  clip.place.hash = hash_number(hash_text(audio));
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
  for (const std::string& fault : listing.faults) writer.faults().add({.text = fault});
  std::vector<Utterance> utterances = pair_members(listing.members);
  join_by_base(utterances);
  if (utterances.empty() && listing.faults.empty()) writer.faults().add({.text = "The shard holds no utterance."});
  for (const Utterance& utterance : utterances) {
    try {
      writer.add(read_utterance(utterance, tar.bytes));
    } catch (const FileError&) {
      throw;  // The shard could not be read, which says nothing of its content.
    } catch (const InputError& error) {
      writer.faults().add({.text = fmt::format("{}: {}", utterance.key, error.what())});
    }
  }
  return writer.finish();
}

}  // namespace

ClipIndex index_shard(const fs::path& shard, const ProgressSink& progress) {
  const std::string content = content_hash(shard);
  const std::string key = hash_text(json_line({"shard", kClipIndexVersion, content}));
  const auto build = [&](const fs::path& folder) {
    Json facts = write_index(shard, folder, progress);
    if (content_hash(shard) != content) {
      throw FileError(shard, "It changed while it was being read. Start again once it is complete.");
    }
    return facts;
  };
  return ClipIndex(CacheEntry::open(key, build, progress, CacheEntry::Tidying::kLater));
}

}  // namespace trainyard
