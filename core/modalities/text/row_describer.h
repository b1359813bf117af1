#pragma once

#include <string>
#include <vector>

#include "modalities/common/rows.h"
#include "modalities/text/chat_text.h"
#include "text/chat/thoughts.h"

namespace trainyard {

/// Fills in a RowContent from a parsed row. Thread-safe.
class RowDescriber {
 public:
  /// `format` must outlive it. `constant_system` is that of the row's file.
  RowDescriber(const TextFormat& format, std::string constant_system, RowDetail detail);

  /// Throws InputError.
  void describe(const ParsedRow& example, RowContent& row) const;

 private:
  void add_replies(const PromptWithReplies& example, RowContent& row) const;
  void add_chat(const Chat& chat, RowContent& row) const;
  void follow_template(const Chat& chat, const Exchange& exchange, RowContent& row) const;
  void add_tokens(const LabelledTokens& tokens, RowContent& row) const;

  const TextFormat& format_;
  std::string constant_system_;
  RowDetail detail_;
  text::ThoughtSyntax thoughts_;
  /// What a reasoning template may put before a reply that has no reasoning.
  std::vector<std::vector<Token>> empty_thoughts_;
};

}  // namespace trainyard
