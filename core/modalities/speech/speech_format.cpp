#include "modalities/speech/speech_format.h"

namespace trainyard {
namespace {

/// MooER's exact prompts, including the trailing space.
std::string request_for(const std::string& prompt) {
  if (prompt == "asr") return "Transcribe speech to text. ";
  return prompt == "ast" ? "Translate speech to english text. " : prompt;
}

}  // namespace

std::vector<Token> SpeechFormat::prompt_tokens() const {
  Json messages = Json::array();
  // MooER's models were trained with this system prompt. A ChatML template would otherwise add its own, or none.
  if (text.chat_template_source().find("<|im_start|>") != std::string::npos) {
    messages.push_back({{"role", "system"}, {"content", "You are a helpful assistant."}});
  }
  messages.push_back({{"role", "user"}, {"content", request_for(prompt)}});
  return text.encode_prompt(messages);
}

std::vector<Token> SpeechFormat::reply_tokens(std::string_view transcript) const {
  std::vector<Token> tokens = text.encode(transcript, false);
  tokens.push_back(text.stop_tokens().back());
  return tokens;
}

}  // namespace trainyard
