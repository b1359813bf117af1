#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "text/token.h"

// What stage 3 of the text pipeline (see text_modality.h) makes of a row.

namespace trainyard {

struct Document {
  std::string text;
};

/// The arguments of TextFormat::encode_chat.
struct Chat {
  Json messages;
  Json tools;
  Json variables;
};

struct RowReply {
  Json messages;                ///< The first and the last are the assistant's.
  std::optional<bool> is_good;  ///< Empty for a reference answer.
};

/// A pair (the chosen reply comes first), a rated reply, or a prompt that may have a reference answer.
struct PromptWithReplies {
  Chat prompt;  ///< Its own assistant turns are marked as not trained.
  std::vector<RowReply> replies;

  /// The prompt, followed by one of the replies.
  [[nodiscard]] Chat chat(std::size_t reply) const {
    Chat whole = prompt;
    for (const Json& message : replies.at(reply).messages) whole.messages.push_back(message);
    return whole;
  }
};

/// A row that is marked as not for training, or that belongs to another split.
struct ExcludedRow {};

using ParsedRow = std::variant<Document, Chat, PromptWithReplies, LabelledTokens, ExcludedRow>;

}  // namespace trainyard
