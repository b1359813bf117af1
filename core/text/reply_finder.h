#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"
#include "text/piece.h"

namespace trainyard::text {

class Tokenizer;

/// Renders messages with a chat template; with `open_reply`, as a prompt.
using Render = std::function<std::string(const jinja::Values& messages, bool open_reply)>;

/// What a template writes around a plain reply.
struct ReplyShape {
  /// Whether a prompt ends with a header for the reply, such as "<|im_start|>assistant\n".
  bool has_header = false;
  /// What comes between that header and the last reply, such as Qwen 3's empty <think> block. A model has to write it.
  std::string opening;
  /// Such as "<|im_end|>"; empty if there is none.
  std::string end_of_turn;
  /// The bytes between the reply and that marker.
  std::size_t gap = 0;
};

/// Nothing if the template, whose text is `source`, prints no reply. Throws what `render` throws.
std::optional<ReplyShape> learn_reply_shape(const Render& render, std::string_view source, const Tokenizer& tokenizer);

/// Where each assistant message lies in `text`, which is the rendering of `messages`.
///
/// The chat is rendered again with stand-ins, and what the renderings do not share is what the assistant wrote.
/// Searching for a reply's text would fail where it is empty, rewritten or also in the prompt, and a shorter chat need
/// not be a prefix of a longer one.
std::vector<Span> find_replies(const Render& render, const jinja::Values& messages, std::string_view text,
                               const ReplyShape& shape, const Tokenizer& tokenizer);

}  // namespace trainyard::text
