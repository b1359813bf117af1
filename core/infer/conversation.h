#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infer/generate.h"

namespace trainyard {

struct Answer {
  std::vector<Token> prompt;
  Reply reply;
  std::int64_t forgotten = 0;  ///< The oldest exchanges, which were dropped to make room for this one.
};

/// A chat of many turns. Each prompt is the template's rendering of all that was said, as in training.
class Conversation {
 public:
  /// `executor` must outlive it.
  Conversation(Executor& executor, const TextFormat& format, std::string system);

  /// Throws InputError, and changes nothing, if the template refuses the chat or the question alone does not fit.
  Answer ask(const std::string& question, const GenerateOptions& options);
  /// Takes the last exchange back and returns its question. Throws InputError if there is none.
  std::string undo();
  /// Puts back what undo() has just taken.
  void redo() { exchanges_.push_back(undone_); }
  void clear() { exchanges_.clear(); }
  /// Empty for none.
  void set_system(std::string system) { system_ = std::move(system); }

 private:
  struct Exchange {
    std::string question;
    std::string reply;
  };

  [[nodiscard]] std::vector<Token> encode(std::span<const Exchange> earlier, const std::string& question) const;

  Generator generator_;
  std::int64_t vocabulary_;
  std::string system_;
  std::vector<Exchange> exchanges_;
  Exchange undone_;
};

}  // namespace trainyard
