#include "text/tokenizer/character_map.h"

#include <utf8proc.h>

#include <cstring>

#include "text/tokenizer/tokenizer_json.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr std::uint32_t kLeafBit = 1U << 31U;
// The tokenizers library looks up a grapheme cluster as a unit only below this size.
constexpr std::size_t kLongCluster = 6;

std::uint32_t offset_of(std::uint32_t unit) { return (unit >> 10U) << ((unit & 0x200U) >> 6U); }

std::string_view first_cluster(std::string_view text) {
  Character last = first_character(text);
  std::size_t size = last.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += last.size) {
    const Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(last.code),
                                         static_cast<utf8proc_int32_t>(next.code), &state)) {
      break;
    }
    last = next;
  }
  return text.substr(0, size);
}

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled) {
  std::uint32_t size = 0;
  if (compiled.size() >= sizeof size) {
    std::memcpy(&size, compiled.data(), sizeof size);
    compiled.remove_prefix(sizeof size);
  }
  if (size < sizeof size || size > compiled.size() || !is_utf8(compiled.substr(size))) {
    throw TokenizerError("The normalizer's compiled rules are damaged.");
  }
  units_.resize(size / sizeof size);
  std::memcpy(units_.data(), compiled.data(), units_.size() * sizeof size);
  replacements_ = compiled.substr(size);
}

std::optional<std::string_view> CharacterMap::find(std::string_view text) const {
  std::size_t node = offset_of(units_.front());
  for (const char next : text) {
    const auto byte = static_cast<unsigned char>(next);
    node ^= byte;
    if (byte == 0 || node >= units_.size() || (units_[node] & (kLeafBit | 0xFFU)) != byte) break;
    const bool has_leaf = (units_[node] & 0x100U) != 0;
    node ^= offset_of(units_[node]);
    if (!has_leaf) continue;
    if (node >= units_.size() || (units_[node] & ~kLeafBit) >= replacements_.size()) break;
    const std::string_view replacement = &replacements_[units_[node] & ~kLeafBit];
    return is_utf8(replacement) ? std::optional(replacement) : std::nullopt;
  }
  return std::nullopt;
}

void CharacterMap::append_cluster(std::string_view cluster, std::string& mapped) const {
  if (const auto whole = cluster.size() < kLongCluster ? find(cluster) : std::nullopt) {
    mapped += *whole;
    return;
  }
  while (!cluster.empty()) {
    const std::string_view character = cluster.substr(0, first_character(cluster).size);
    mapped += find(character).value_or(character);
    cluster.remove_prefix(character.size());
  }
}

std::string CharacterMap::operator()(std::string_view text) const {
  std::string mapped;
  while (!text.empty()) {
    const std::string_view cluster = first_cluster(text);
    append_cluster(cluster, mapped);
    text.remove_prefix(cluster.size());
  }
  return mapped;
}

}  // namespace trainyard::text
