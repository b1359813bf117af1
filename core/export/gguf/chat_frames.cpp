#include "export/gguf/chat_frames.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"

namespace trainyard::gguf {
namespace {

// Sentinel strings that no template contains or alters.
constexpr const char* kSystem = "9031415926535";
constexpr const char* kContent = "9027182818284";
constexpr const char* kToolName = "t9016180339887";
constexpr const char* kCallName = "c9014142135623";
constexpr const char* kCallId = "901732050";

// The marks that replace the sentinels in a rendered chat. Unlike those in the header, they never stay in a frame.
constexpr char kContentMark = '\x04';
constexpr char kNameMark = '\x05';
constexpr char kArgumentsMark = '\x06';
constexpr const char* kTurnMarks = "\x04\x05\x06";

/// A chat to render, with one letter per message: User, Assistant, Tool result, or an assistant message with one Call,
/// a Double call, or Both text and a call.
struct Probe {
  std::string_view turns;
  bool has_system = false;
  int tools = 0;
};

constexpr std::array kPlainChats = {"U", "UAU", "UAUAU", "UAUAUAU"};
constexpr std::array kToolChats = {"UCT", "UCTAU", "UAUCTCT", "UCTAUCTAU"};
// A template may reject these.
constexpr std::array kRareToolChats = {"UDTT", "UDTTAU", "UBT", "UCU", "UCTU", "UAT"};

Json function_schema() {
  const Json properties = {{"p", {{"type", "string"}, {"description", "d"}}}};
  return {{"name", kToolName},
          {"description", "d"},
          {"parameters", {{"type", "object"}, {"properties", properties}, {"required", {"p"}}}}};
}

Json tool_schema() { return {{"type", "function"}, {"function", function_schema()}}; }
Json call_arguments() { return {{"p", "9022360679"}}; }

int calls_in(char turn) { return turn == 'D' ? 2 : static_cast<int>(turn == 'C' || turn == 'B'); }

Json message_for(char turn) {
  if (turn == 'U') return {{"role", "user"}, {"content", kContent}};
  if (turn == 'T') return {{"role", "tool"}, {"content", kContent}, {"tool_call_id", kCallId}};
  Json message = {{"role", "assistant"}, {"content", turn == 'A' || turn == 'B' ? kContent : ""}};
  for (int i = 0; i < calls_in(turn); ++i) {
    message["tool_calls"].push_back(
        {{"id", kCallId}, {"type", "function"}, {"function", {{"name", kCallName}, {"arguments", call_arguments()}}}});
  }
  return message;
}

void replace_all(std::string& text, const std::string& part, char mark) {
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at)) {
    text.replace(at, part.size(), 1, mark);
  }
}

/// Replaces every JSON serialization of `object`, whatever its spacing.
void replace_object(std::string& text, const Json& object, char mark) {
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '{') open.push_back(at);
    if (text[at] != '}' || open.empty()) continue;
    const std::size_t first = open.back();
    open.pop_back();
    const Json found = Json::parse(text.substr(first, at + 1 - first), nullptr, /*allow_exceptions=*/false);
    if (found.is_discarded() || found != object) continue;
    text.replace(first, at + 1 - first, 1, mark);
    at = first;
  }
}

/// Renders the probe, with marks in place of everything that the chat supplied. Empty if the template rejects it.
std::optional<std::string> render(const TextFormat& format, const Probe& probe) {
  Json chat = Json::array();
  if (probe.has_system) chat.push_back({{"role", "system"}, {"content", kSystem}});
  for (const char turn : probe.turns) chat.push_back(message_for(turn));
  Json tools;
  for (int i = 0; i < probe.tools; ++i) tools.push_back(tool_schema());
  std::string text;
  try {
    text = format.render_prompt(chat, tools);
  } catch (const InputError&) {
    return std::nullopt;
  }
  replace_object(text, tool_schema(), kToolsMark);
  replace_object(text, function_schema(), kFunctionsMark);
  replace_object(text, call_arguments(), kArgumentsMark);
  replace_all(text, kSystem, kSystemMark);
  replace_all(text, kContent, kContentMark);
  replace_all(text, kCallName, kNameMark);
  return text;
}

/// A rendered chat, split at the contents, tool names and arguments of its turns.
struct Pieces {
  std::string marks;
  std::vector<std::string> texts;  ///< One more than marks.

  explicit Pieces(const std::string& text) : texts(1) {
    for (const char letter : text) {
      if (std::string_view(kTurnMarks).find(letter) == std::string_view::npos) {
        texts.back() += letter;
      } else {
        marks += letter;
        texts.emplace_back();
      }
    }
  }
};

std::optional<ToolSyntax> learn_syntax(const TextFormat& format) {
  const auto cut = [&](std::string_view turns) { return Pieces(render(format, {turns, false, 1}).value_or("")); };
  const Pieces reply = cut("UAU");
  const Pieces call = cut("UCT");
  if (reply.marks.size() != 3 || call.marks != "\x04\x05\x06\x04" || !call.texts[1].starts_with(reply.texts[1])) {
    return std::nullopt;
  }
  ToolSyntax syntax{.opening = call.texts[1].substr(reply.texts[1].size()), .before_arguments = call.texts[2]};
  // If the template allows one call per turn, a second call becomes its own turn.
  const Pieces two_calls = cut("UDTT");
  syntax.between_calls = two_calls.marks.size() == 7 ? two_calls.texts[3] : call.texts[3] + call.texts[1];
  if (const Pieces both = cut("UBT"); both.marks.size() == 5 && both.texts[2].ends_with(syntax.opening)) {
    syntax.after_content = both.texts[2].substr(0, both.texts[2].size() - syntax.opening.size());
  }
  const std::string listed = render(format, {"U", false, 2}).value_or("");
  const std::string marks = {kToolsMark, kFunctionsMark};
  const std::size_t first = listed.find_first_of(marks);
  const std::size_t second = listed.find_last_of(marks);
  if (first == second) return std::nullopt;
  syntax.between_tools = listed.substr(first + 1, second - first - 1);
  return syntax;
}

/// Returns what the Go template prints for a turn, without its frames.
std::string body_of(char turn, const ToolSyntax& syntax) {
  if (calls_in(turn) == 0) return {kContentMark};
  std::string body = turn == 'B' && syntax.after_content ? kContentMark + *syntax.after_content : "";
  for (int i = 0; i < calls_in(turn); ++i) {
    body += (i == 0 ? syntax.opening : syntax.between_calls) + kNameMark + syntax.before_arguments + kArgumentsMark;
  }
  return body;
}

Turn kind_of(char turn) {
  if (turn == 'U' || turn == 'T') return turn == 'U' ? Turn::kUser : Turn::kResult;
  return turn == 'A' ? Turn::kReply : Turn::kCalls;
}

/// Adds the frames of a rendered chat. Returns false if a turn is missing or a frame contradicts a known one.
bool add_frames(std::string text, std::string_view turns, const ToolSyntax& syntax, Frames& frames) {
  // Ollama may have no call ids, and can print a tool only as JSON.
  if (text.find(kCallId) != std::string::npos || text.find(kToolName) != std::string::npos) return false;
  for (const char mark : {kToolsMark, kFunctionsMark}) replace_all(text, mark + syntax.between_tools + mark, mark);
  const auto add = [&](const Gap& gap, const std::string& frame) {
    return frame.find_first_of(kTurnMarks) == std::string::npos && frames.emplace(gap, frame).first->second == frame;
  };
  Turn before = Turn::kEdge;
  for (std::size_t i = 0; i < turns.size(); ++i) {
    const std::string body = body_of(turns[i], syntax);
    const std::size_t found = text.find(body);
    const Turn kind = kind_of(turns[i]);
    const Gap gap{before, kind == Turn::kCalls ? Turn::kReply : kind, i == turns.rfind('U')};
    if (found == std::string::npos || !add(gap, text.substr(0, found))) return false;
    text.erase(0, found + body.size());
    before = kind;
  }
  return add({before, Turn::kEdge}, text);
}

/// Adds the frames of each chat with each number of tools. Returns false unless all are consistent.
bool learn_chats(const TextFormat& format, std::span<const char* const> chats, bool has_system,
                 const std::vector<int>& tool_counts, const ToolSyntax& syntax, Frames& frames) {
  for (const char* turns : chats) {
    for (const int tools : tool_counts) {
      const std::optional<std::string> text = render(format, {turns, has_system, tools});
      if (!text || !add_frames(*text, turns, syntax, frames)) return false;
    }
  }
  return true;
}

/// Adds the frames of the chats that are consistent, and skips the others.
void learn_where_possible(const TextFormat& format, std::span<const char* const> chats, bool has_system, int tools,
                          const ToolSyntax& syntax, Frames& frames) {
  for (const char* const& turns : chats) {
    Frames more = frames;
    if (learn_chats(format, {&turns, 1}, has_system, {tools}, syntax, more)) frames = std::move(more);
  }
}

/// Extends `without`, for calls in a chat that no longer lists its tools, and fills `with`.
bool learn_tool_frames(const TextFormat& format, bool has_system, const ToolSyntax& syntax, Frames& without,
                       Frames& with) {
  if (!learn_chats(format, kPlainChats, has_system, {1, 3}, syntax, with) ||
      !learn_chats(format, kToolChats, has_system, {1}, syntax, with)) {
    return false;
  }
  learn_where_possible(format, kRareToolChats, has_system, 1, syntax, with);
  learn_where_possible(format, kToolChats, has_system, 0, syntax, without);
  learn_where_possible(format, kRareToolChats, has_system, 0, syntax, without);
  return true;
}

}  // namespace

std::optional<ChatFrames> learn_frames(const TextFormat& format) {
  // Some templates reject any system message.
  const bool takes_system = render(format, {"U", true}).has_value();
  ChatFrames frames;
  if (!learn_chats(format, kPlainChats, false, {0}, {}, frames.plain) ||
      !learn_chats(format, kPlainChats, takes_system, {0}, {}, frames.with_system)) {
    return std::nullopt;
  }
  ChatFrames full = frames;
  full.syntax = learn_syntax(format);
  const bool has_tools = full.syntax && learn_tool_frames(format, false, *full.syntax, full.plain, full.with_tools) &&
                         learn_tool_frames(format, takes_system, *full.syntax, full.with_system, full.with_both);
  return has_tools ? full : frames;
}

bool shows_tools(const TextFormat& format) {
  const std::string text = render(format, {"U", false, 1}).value_or("");
  return text.find(kToolName) != std::string::npos ||
         text.find_first_of(std::string{kToolsMark, kFunctionsMark}) != std::string::npos;
}

}  // namespace trainyard::gguf
