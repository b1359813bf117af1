#include "infer/conversation.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainyard {

Conversation::Conversation(Executor& executor, const TextFormat& format, std::string system)
    : generator_(executor, format),
      vocabulary_(executor.plan().model.decoder().vocab_size),
      system_(std::move(system)) {}

std::vector<Token> Conversation::encode(std::span<const Turn> earlier, const std::string& question) const {
  Json messages = Json::array();
  const auto add = [&](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (!system_.empty()) add("system", system_);
  for (const Turn& turn : earlier) {
    add("user", turn.question);
    add("assistant", turn.reply);
  }
  add("user", question);
  return generator_.format().encode_prompt(messages);
}

Answer Conversation::ask(const std::string& question, const GenerateOptions& options) {
  const std::int64_t context = options.context;
  const std::int64_t room_for_reply = std::max<std::int64_t>(1, std::min(options.max_new_tokens, context / 4));
  Answer answer{.prompt = encode(turns_, question)};
  while (std::ssize(answer.prompt) + room_for_reply > context && answer.forgotten < std::ssize(turns_)) {
    answer.prompt = encode(std::span(turns_).subspan(++answer.forgotten), question);
  }
  if (answer.prompt.empty() || std::ssize(answer.prompt) >= context) {
    throw InputError(fmt::format("This message makes a prompt of {} tokens by itself. The context allows 1 to {}.",
                                 answer.prompt.size(), context - 1));
  }
  if (std::ranges::max(answer.prompt) >= vocabulary_) {
    throw InputError("This message contains a token that the model does not know.");
  }
  answer.reply = generator_.generate(answer.prompt, options);
  turns_.erase(turns_.begin(), turns_.begin() + answer.forgotten);
  turns_.push_back({question, answer.reply.text});
  return answer;
}

std::string Conversation::undo() {
  if (turns_.empty()) throw InputError("Nothing has been asked yet.");
  undone_ = std::move(turns_.back());
  turns_.pop_back();
  return undone_.question;
}

}  // namespace trainyard
