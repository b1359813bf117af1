#pragma once

#include <array>
#include <set>
#include <span>
#include <string>

#include "modalities/text/fields/columns.h"
#include "modalities/text/parsed_row.h"

// What the parsers of stage 3 share: the usual field names, and reading the parts of a chat from a row.

namespace trainyard {

struct FieldPair {
  const char* prompt;
  const char* response;
};

inline constexpr std::array kPairs = {FieldPair{"instruction", "output"}, FieldPair{"instruction", "response"},
                                      FieldPair{"prompt", "completion"},  FieldPair{"prompt", "response"},
                                      FieldPair{"input", "output"},       FieldPair{"question", "answer"},
                                      FieldPair{"query", "response"},     FieldPair{"question", "response"}};
inline constexpr std::array kChats = {"messages", "conversations", "conversation"};
inline constexpr std::array kUsualPrompts = {"instruction", "prompt", "question", "query", "input"};
inline constexpr std::array kUsualResponses = {"completion", "response", "output", "answer"};

inline Json chat_message(const char* role, const std::string& content) {
  return {{"role", role}, {"content", content}};
}
inline bool is_reply(const Json& turn) { return turn["role"] == "assistant"; }

/// Prose has spaces, unlike ids and tags. Chinese and Thai have none, and are recognized by their many non-ASCII bytes.
bool is_prose(const std::string& text);

/// Reads one row's fields, and records which it used. Both arguments must outlive it. Throws InputError.
class RowFields {
 public:
  RowFields(const Json& row, const ColumnMap& columns) : row_(row), columns_(columns), used_(columns.fields()) {}

  [[nodiscard]] const std::set<std::string>& used() const { return used_; }

 protected:
  /// Each returns null if the row has no such field.
  [[nodiscard]] const char* find_chat() const;
  [[nodiscard]] const FieldPair* find_pair() const;
  [[nodiscard]] const char* first_unused(std::span<const char* const> names) const;
  /// Returns the field that data.columns maps to the role, or else the first of the `usual` fields that the row has.
  [[nodiscard]] std::string name_for(const std::string& role, std::span<const char* const> usual) const;

  const Json& take(const std::string& name);
  /// The value that data.columns gives the role, which must not be empty.
  [[nodiscard]] Json mapped(const std::string& role) const;

  /// A prompt or a response is either a string or a list of messages.
  static Json side(const Json& value, const std::string& name, const char* role, const Json& tools);
  Json question_in(const std::string& prompt, const Json& tools);
  Json history();
  /// Adds the row's system message and template arguments.
  void complete(Chat& chat);

  const Json& row_;
  const ColumnMap& columns_;
  std::set<std::string> used_;

 private:
  /// Pai-Megatron-Patch takes Alpaca's input as the prompt, though that is often empty.
  [[nodiscard]] Json mapped_prompt() const;
  /// Appends extra input, such as Alpaca's `input` or Dolly's `context`, to the question after a blank line.
  void add_input(Json& question, const std::string& prompt);
};

}  // namespace trainyard
