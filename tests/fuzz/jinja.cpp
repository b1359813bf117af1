// The input is a chat template, which is rendered and searched for replies.

#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/tokenizer_files.h"
#include "text/unicode.h"

namespace trainyard::text {
namespace {

constexpr const char* kChat = R"([
  {"role": "user", "content": " Grüß dich\n"},
  {"role": "assistant", "content": "<think>a</think> b ", "reasoning_content": "c"},
  {"role": "user", "content": "d"},
  {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "e", "arguments": {"f": [1, 2.5, null]}}}]},
  {"role": "tool", "content": "g"},
  {"role": "assistant", "content": ""}])";

void try_template(const std::string& source) {
  static const TokenizerFiles files = TokenizerFiles::byte_tokenizer();
  static const Json messages = Json::parse(kChat);
  // A single budget for all renderings stops an endless template quickly.
  const jinja::WorkBudget budget(0, 1);
  const ChatTemplate chat_template({.text = source}, files.special_tokens(), files.tokenizer(), false);
  const auto check = [&](const Json& chat, const Json& tools) {
    for (const ChatSample& sample : chat_template.render_chat(chat, tools)) {
      for (const Span reply : sample.replies) {
        if (reply.begin > reply.end || reply.end > sample.text.size()) std::abort();
      }
    }
  };
  // A template without tool support rejects the entire chat.
  check(Json::array({messages[0], messages[1], messages[2], messages.back()}), {});
  check(messages, Json::parse(R"([{"name": "e"}])"));
}

}  // namespace
}  // namespace trainyard::text

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string source(data, data + size);
  try {
    // Only valid UTF-8 reaches the parser.
    if (trainyard::text::is_utf8(source)) trainyard::text::try_template(source);
  } catch (const trainyard::InputError&) {
    return 0;
  }
  return 0;
}
