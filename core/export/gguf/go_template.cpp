#include "export/gguf/go_template.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace trainyard::gguf {
namespace {

/// Text that Go or the Modelfile's quoting would interpret is written as a Go string, with JSON escapes.
std::string literal(const std::string& text) {
  return text.find_first_of("{\"\r") == std::string::npos ? text : "{{ " + json_line(text) + " }}";
}

std::string if_else(const std::string& condition, const std::string& then, const std::string& otherwise) {
  return then == otherwise ? then : "{{ if " + condition + " }}" + then + "{{ else }}" + otherwise + "{{ end }}";
}

/// The Go template stores the previous turn's kind in $before.
std::string record_turn(Turn turn) { return fmt::format("{{{{ $before = {} }}}}", static_cast<int>(turn)); }

class Writer {
 public:
  Writer(const ChatFrames& frames, const std::string& bos_text) : frames_(frames), bos_text_(bos_text) {}

  [[nodiscard]] std::string write() const {
    std::string text =
        R"({{ $question := 0 }}{{ range $i, $_ := .Messages }}{{ if eq .Role "user" }}{{ $question = $i }}{{ end }})"
        R"({{ end }}{{ $before := 0 }}{{ range $i, $_ := .Messages }}{{ if eq .Role "user" }})" +
        if_else("eq $i $question", frame_before(Turn::kUser, true), frame_before(Turn::kUser)) + "{{ .Content }}" +
        record_turn(Turn::kUser) + R"({{ else if and $before (eq .Role "assistant") }})" + frame_before(Turn::kReply);
    const std::string reply = "{{ .Content }}" + record_turn(Turn::kReply);
    if (frames_.syntax) {
      text += calls(*frames_.syntax, reply) + R"({{ else if and $before (eq .Role "tool") }})" +
              frame_before(Turn::kResult) + "{{ .Content }}" + record_turn(Turn::kResult);
    } else {
      text += reply;
    }
    return text + "{{ end }}{{ end }}" + frame_before(Turn::kEdge);
  }

 private:
  /// Ollama recognises a call in a reply by the plain text that follows the template's first `if .ToolCalls`.
  static std::string calls(const ToolSyntax& syntax, const std::string& reply) {
    const std::size_t brace = std::min(syntax.opening.find('{'), syntax.opening.size());
    const std::string content = syntax.after_content ? "{{ if and $calls .Content }}{{ .Content }}" +
                                                           literal(*syntax.after_content) + "{{ end }}"
                                                     : "";
    return "{{ $calls := .ToolCalls }}" + content + "{{ if .ToolCalls }}" + literal(syntax.opening.substr(0, brace)) +
           literal(syntax.opening.substr(brace)) + "{{ range $j, $_ := .ToolCalls }}{{ if $j }}" +
           literal(syntax.between_calls) + "{{ end }}{{ .Function.Name }}" + literal(syntax.before_arguments) +
           "{{ json .Function.Arguments }}{{ end }}" + record_turn(Turn::kCalls) + "{{ else }}" + reply + "{{ end }}";
  }

  [[nodiscard]] std::string fill_placeholders(const std::string& frame) const {
    const std::size_t mark = frame.find_first_of(std::string{kSystemMark, kToolsMark, kFunctionsMark});
    if (mark == std::string::npos) return literal(frame);
    const std::string value =
        frame[mark] == kSystemMark
            ? "{{ $.System }}"
            : "{{ range $j, $_ := $.Tools }}{{ if $j }}" + literal(frames_.syntax->between_tools) +
                  (frame[mark] == kToolsMark ? "{{ end }}{{ json . }}" : "{{ end }}{{ json .Function }}") + "{{ end }}";
    return literal(frame.substr(0, mark)) + value + fill_placeholders(frame.substr(mark + 1));
  }

  /// A sequence of turns that no probe covered gets the turn's usual frame. A reply that ends the chat is left open, to
  /// be continued.
  [[nodiscard]] std::string frame_in(const Frames& frames, Turn turn, bool opens_last_question) const {
    const auto after = [&](Turn before) -> std::optional<std::string> {
      const auto found = frames.find({before, turn, opens_last_question});
      if (found == frames.end()) return std::nullopt;
      const bool is_added = before == Turn::kEdge && found->second.starts_with(bos_text_);
      return fill_placeholders(found->second.substr(is_added ? bos_text_.size() : 0));
    };
    const Turn usual = turn == Turn::kUser ? Turn::kReply : turn == Turn::kResult ? Turn::kCalls : Turn::kUser;
    const std::string otherwise = turn == Turn::kEdge ? "" : after(usual).value_or("");
    std::string branches;
    for (const Turn before : {Turn::kEdge, Turn::kUser, Turn::kReply, Turn::kCalls, Turn::kResult}) {
      const std::string text = after(before).value_or(otherwise);
      if (text == otherwise) continue;
      branches += fmt::format("{{{{ {}if eq $before {} }}}}{}", branches.empty() ? "" : "else ",
                              static_cast<int>(before), text);
    }
    return branches.empty() ? otherwise : branches + "{{ else }}" + otherwise + "{{ end }}";
  }

  [[nodiscard]] std::string frame_before(Turn turn, bool opens_last_question = false) const {
    const auto by_system = [&](const Frames& with, const Frames& without) {
      return if_else("$.System", frame_in(with, turn, opens_last_question),
                     frame_in(without, turn, opens_last_question));
    };
    const std::string plain = by_system(frames_.with_system, frames_.plain);
    return frames_.syntax ? if_else("$.Tools", by_system(frames_.with_both, frames_.with_tools), plain) : plain;
  }

  const ChatFrames& frames_;
  const std::string& bos_text_;
};

}  // namespace

std::string go_template(const ChatFrames& frames, const std::string& bos_text) {
  return Writer(frames, bos_text).write();
}

}  // namespace trainyard::gguf
