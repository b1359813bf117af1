#pragma once

#include <optional>
#include <string>
#include <vector>

#include "modalities/text/row_fields.h"
#include "recipe/choices.h"

namespace trainyard {

/// Reads a row as a pair, a rated reply, or a prompt with an optional reference answer. Call one reader per object.
class ReplyParser : public RowFields {
 public:
  ReplyParser(const Json& row, const ColumnMap& columns, bool has_template);

  /// The names that only these rows have.
  static std::vector<std::string> field_names();

  /// What the row looks like, whatever the task.
  [[nodiscard]] std::optional<RowKind> kind() const;
  /// Throws InputError, which names the task that fits if the row is of another kind.
  PromptWithReplies read(RowKind wanted);
  /// Returns what read() would put before the replies, which the row need not have. Nothing if it has no prompt field.
  std::optional<Chat> prompt(RowKind kind);

 private:
  struct Field {
    std::string name;
    Json value;
  };

  [[nodiscard]] bool is_pair() const;
  [[nodiscard]] bool has_side() const;
  [[nodiscard]] const char* find_prompt() const;
  [[nodiscard]] bool has_prompt() const;
  [[noreturn]] void refuse(RowKind wanted) const;

  /// The role's field in data.columns, or else `found`, which may be null.
  Field field_for(const char* role, const char* found);
  [[nodiscard]] Json messages_of(const Field& reply) const;

  void read_context();
  void read_implicit_prompt(Field& chosen, Field& rejected);
  void take_whole_chat(Json& chat);
  PromptWithReplies pair();
  PromptWithReplies rated_reply();
  PromptWithReplies with_reply(const Field& reply, std::optional<bool> is_good);
  PromptWithReplies finish(std::vector<RowReply> replies, const std::string& reply_name);

  bool has_template_;
  bool needs_replies_ = true;
  Json tools_;
  Json context_ = Json::array();  ///< The prompt's messages.
  std::string prompt_name_;
  bool is_chat_ = false;        ///< The prompt comes from a whole chat, which may end with a reply.
  bool is_transcript_ = false;  ///< The prompt was a string that ends with "Assistant:".
};

/// The error for a row that holds `found`, under a task whose rows hold `wanted`.
std::string wrong_kind_message(RowKind found, RowKind wanted);

}  // namespace trainyard
