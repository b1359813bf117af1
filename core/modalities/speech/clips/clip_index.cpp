#include "modalities/speech/clips/clip_index.h"

#include <fmt/format.h>

#include <stdexcept>

namespace trainyard {
namespace {

constexpr const char* kRecords = "records";
constexpr const char* kTexts = "texts";

}  // namespace

std::uint64_t digest_to_number(const std::string& digest) { return std::stoull(digest, nullptr, 16); }

ClipIndex::ClipIndex(CacheEntry entry)
    : entry_(std::move(entry)), records_(entry_.array<Record>(kRecords)), texts_(entry_.array<char>(kTexts)) {}

IndexedClip ClipIndex::at(std::int64_t index) const {
  if (index < 0 || index >= size()) throw std::out_of_range(fmt::format("There is no utterance {}.", index));
  const Record& record = records_[index];
  const std::string_view texts = std::string_view(texts_.data(), texts_.size()).substr(record.texts);
  IndexedClip clip{.place = record.place,
                   .key = std::string(texts.substr(0, record.key_bytes)),
                   .audio_file = std::string(texts.substr(record.key_bytes, record.file_bytes))};
  if (record.transcript_bytes >= 0) {
    clip.transcript = texts.substr(record.key_bytes + record.file_bytes, record.transcript_bytes);
  }
  return clip;
}

ClipIndexWriter::ClipIndexWriter(const fs::path& folder) : records_(folder / kRecords), texts_(folder / kTexts) {}

void ClipIndexWriter::add(const IndexedClip& clip) {
  records_.add({clip.place, texts_.size(), std::ssize(clip.key), std::ssize(clip.audio_file),
                clip.transcript ? std::ssize(*clip.transcript) : -1});
  texts_.add_all(clip.key);
  texts_.add_all(clip.audio_file);
  if (clip.transcript) texts_.add_all(*clip.transcript);
}

Json ClipIndexWriter::finish() {
  records_.finish();
  texts_.finish();
  return {{"faults", to_json(errors_)}};
}

}  // namespace trainyard
