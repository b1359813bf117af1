#include "chat_requests.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/json.h"

namespace trainyard::engine {
namespace {

using Kind = ChatRequest::Kind;

constexpr const char* kBlank = " \t";

bool read_line(std::istream& input, std::string& line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (!std::getline(input, line)) return false;
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (line.ends_with('\r')) line.pop_back();
  if (line.find('\0') != std::string::npos) throw InputError("The input is not UTF-8. Convert it to UTF-8.");
  return true;
}

ChatRequest command(const std::string& name, std::string content) {
  static const std::map<std::string, Kind> kKinds = {
      {"clear", Kind::kClear}, {"undo", Kind::kUndo}, {"retry", Kind::kRetry}, {"system", Kind::kSystem},
      {"help", Kind::kHelp},   {"exit", Kind::kExit}, {"quit", Kind::kExit},   {"bye", Kind::kExit}};
  const auto found = kKinds.find(name);
  if (found == kKinds.end()) {
    throw InputError("There is no command /" + name + ". Use /clear, /undo, /retry, /system, /help or /exit.");
  }
  if (found->second != Kind::kSystem && !content.empty()) throw InputError("/" + name + " takes no text.");
  return {found->second, std::move(content)};
}

ChatRequest typed_request(std::string text) {
  // Only a plain word is a command, so that a question may begin with a path.
  const std::string word = text.substr(0, text.find_first_of(" \t\n"));
  const auto is_letter = [](char each) { return each >= 'a' && each <= 'z'; };
  if (word.size() < 2 || word.front() != '/' || !std::all_of(word.begin() + 1, word.end(), is_letter)) {
    return {Kind::kAsk, std::move(text)};
  }
  return command(word.substr(1), text.erase(0, text.find_first_not_of(" \t\n", word.size())));
}

ChatRequest json_request(const std::string& line) {
  const Json request = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto is_known = [&](const char* key) { return request.contains(key) && request.at(key).is_string(); };
  const std::size_t known = (is_known("content") ? 1 : 0) + (is_known("command") ? 1 : 0);
  if (known == 0 || known != request.size()) {
    throw InputError(R"(Each line must be a JSON object with the text "content", a "command", or both.)");
  }
  std::string content = request.value("content", "");
  return is_known("command") ? command(request.at("command").get<std::string>(), std::move(content))
                             : ChatRequest{Kind::kAsk, std::move(content)};
}

}  // namespace

std::optional<ChatRequest> read_chat_request(std::istream& input, bool json) {
  std::string text;
  while (text.find_first_not_of(kBlank) == std::string::npos) {
    if (!read_line(input, text)) return std::nullopt;
  }
  if (json) return json_request(text);
  for (std::string more; text.ends_with('\\') && read_line(input, more); text += more) text.back() = '\n';
  return typed_request(std::move(text));
}

}  // namespace trainyard::engine
