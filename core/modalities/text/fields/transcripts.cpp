#include "modalities/text/fields/transcripts.h"

#include <algorithm>

#include "text/unicode.h"

namespace trainyard {

Json read_transcript(const Json& value) {
  constexpr std::string_view kHuman = "\n\nHuman:";
  constexpr std::string_view kAssistant = "\n\nAssistant:";
  if (!value.is_string()) return nullptr;
  // Saving a table may trim the blank line before the first speaker.
  std::string_view rest = text::trim_left(value.get_ref<const std::string&>());
  if (!rest.starts_with(kHuman.substr(2)) || rest.find(kAssistant) == std::string_view::npos) return nullptr;
  rest.remove_prefix(kHuman.size() - 2);

  Json messages = Json::array();
  const auto add = [&](bool is_human, std::string_view words) {
    messages.push_back(
        {{"role", is_human ? "user" : "assistant"}, {"content", text::trim_right(text::trim_left(words))}});
  };
  bool is_human = true;
  std::size_t begin = 0;
  for (std::size_t at = rest.find("\n\n"); at != std::string_view::npos; at = rest.find("\n\n", at + 1)) {
    // Only the other speaker ends a turn, since most templates need the roles to alternate.
    const std::string_view next = is_human ? kAssistant : kHuman;
    if (!rest.substr(at).starts_with(next)) continue;
    add(is_human, rest.substr(begin, at - begin));
    is_human = !is_human;
    begin = at + next.size();
  }
  add(is_human, rest.substr(begin));
  return messages;
}

std::size_t shared_prompt_length(std::string_view first, std::string_view second, bool keeps_words) {
  if (first.empty() || second.empty()) return 0;
  // Each reply keeps at least one character.
  const std::size_t limit = std::min(first.size(), second.size()) - 1;
  const auto common = static_cast<std::size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
  std::size_t length = std::min(common, limit);
  while (length > 0 && (static_cast<unsigned char>(first[length]) & 0xC0U) == 0x80U) --length;
  if (length > 0 && first[length - 1] == ' ' && common <= limit) return length - 1;
  const std::size_t space = first.substr(0, length + 1).find_last_of(" \n");
  // Text without spaces, such as Chinese, has no words to keep.
  return keeps_words && space != std::string_view::npos ? space : length;
}

}  // namespace trainyard
