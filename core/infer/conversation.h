#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infer/generate.h"

namespace trainyard {

struct Answer {
  std::vector<Token> prompt;
  Reply reply;
  std::int64_t forgotten = 0;  ///< How many of the oldest turns were dropped to fit the context.
};

/// A multi-turn chat. Each prompt is the whole history rendered by the chat template, as in training.
class Conversation {
 public:
  /// `executor` must outlive the conversation.
  Conversation(Executor& executor, const TextFormat& format, std::string system);

  /// Throws InputError, and changes nothing, if the template rejects the chat or the question alone exceeds the
  /// context.
  Answer ask(const std::string& question, const GenerateOptions& options);
  /// Removes the last turn and returns its question. Throws InputError if there is none.
  std::string undo();
  /// Restores the turn that undo() has just removed.
  void redo() { turns_.push_back(undone_); }
  void clear() { turns_.clear(); }
  /// An empty string removes the system message.
  void set_system(std::string system) { system_ = std::move(system); }

 private:
  struct Turn {
    std::string question;
    std::string reply;
  };

  [[nodiscard]] std::vector<Token> encode(std::span<const Turn> earlier, const std::string& question) const;

  TextGenerator generator_;
  std::int64_t vocabulary_;
  std::string system_;
  std::vector<Turn> turns_;
  Turn undone_;
};

}  // namespace trainyard
