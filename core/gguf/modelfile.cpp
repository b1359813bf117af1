#include "gguf/modelfile.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/error.h"

namespace trainyard::gguf {
namespace {

// Contents that no template holds or changes.
constexpr const char* kSystem = "9031415926535";
std::string content_of(std::size_t message) { return fmt::format("90{}27182818284", message); }

/// What a chat of `messages` turns, the user's first and last, has around the contents: one text more than turns. A
/// system message stays inside them. Empty if the template refuses the chat or loses a turn.
std::vector<std::string> frames_of(const TextFormat& format, std::size_t messages, bool with_system) {
  Json chat = Json::array();
  if (with_system) chat.push_back({{"role", "system"}, {"content", kSystem}});
  for (std::size_t i = 0; i < messages; ++i) {
    chat.push_back({{"role", i % 2 == 0 ? "user" : "assistant"}, {"content", content_of(i)}});
  }
  std::string rest;
  try {
    rest = format.render_prompt(chat);
  } catch (const InputError&) {
    return {};
  }
  std::vector<std::string> frames;
  for (std::size_t i = 0; i < messages; ++i) {
    const std::size_t found = rest.find(content_of(i));
    if (found == std::string::npos) return {};
    frames.push_back(rest.substr(0, found));
    rest.erase(0, found + content_of(i).size());
  }
  frames.push_back(rest);
  return frames;
}

/// A template as the texts that it puts between contents. Some give the system message a place before the last
/// question, so the frames there are kept apart.
struct Frames {
  std::string before_only_question;
  std::string before_first_question;
  std::string before_reply;
  std::string before_later_question;
  std::string before_last_question;
  std::string opening_reply;

  [[nodiscard]] std::vector<std::string> for_chat(std::size_t messages) const {
    std::vector<std::string> frames = {messages == 1 ? before_only_question : before_first_question};
    for (std::size_t i = 1; i < messages; i += 2) {
      frames.insert(frames.end(), {before_reply, i + 2 == messages ? before_last_question : before_later_question});
    }
    frames.push_back(opening_reply);
    return frames;
  }
};

std::optional<Frames> learn_frames(const TextFormat& format, bool with_system) {
  const std::vector<std::string> one = frames_of(format, 1, with_system);
  const std::vector<std::string> five = frames_of(format, 5, with_system);
  if (one.empty() || five.empty()) return std::nullopt;
  Frames frames{one[0], five[0], five[1], five[2], five[4], five[5]};
  for (const std::size_t messages : {1, 3, 5, 7}) {
    if (frames.for_chat(messages) != frames_of(format, messages, with_system)) return std::nullopt;
  }
  return frames;
}

/// Text that Go or the Modelfile's quotes would take for their own becomes a Go string, which JSON's escapes suit.
std::string go_literal(const std::string& text) {
  return text.find_first_of("{\"\r") == std::string::npos ? text : "{{ " + json_line(text) + " }}";
}

std::string go_frame(const std::string& frame) {
  const std::size_t system = frame.find(kSystem);
  if (system == std::string::npos) return go_literal(frame);
  return go_literal(frame.substr(0, system)) + "{{ $.System }}" +
         go_frame(frame.substr(system + std::string_view(kSystem).size()));
}

std::string go_choice(const std::string& condition, const std::string& then, const std::string& otherwise) {
  return then == otherwise ? then : "{{ if " + condition + " }}" + then + "{{ else }}" + otherwise + "{{ end }}";
}

std::string go_template(const Frames& plain, const Frames& with_system, const std::string& added_first) {
  const auto frame = [&](std::string Frames::* which, const std::string& left_to_ollama = {}) {
    const auto of = [&](const Frames& frames) {
      const std::string& text = frames.*which;
      return go_frame(text.substr(text.starts_with(left_to_ollama) ? left_to_ollama.size() : 0));
    };
    return go_choice("$.System", of(with_system), of(plain));
  };
  const std::string first = go_choice("$last", frame(&Frames::before_only_question, added_first),
                                      frame(&Frames::before_first_question, added_first));
  const std::string later =
      go_choice("$last", frame(&Frames::before_last_question), frame(&Frames::before_later_question));
  return "{{ $first := true }}{{ range $i, $_ := .Messages }}{{ $last := eq (len (slice $.Messages $i)) 1 }}"
         "{{ if eq .Role \"user\" }}" +
         go_choice("$first", first, later) + "{{ $first = false }}{{ .Content }}" +
         go_choice("$last", frame(&Frames::opening_reply), frame(&Frames::before_reply)) +
         "{{ else if and (eq .Role \"assistant\") (not $first) }}{{ .Content }}{{ end }}{{ end }}";
}

std::optional<std::string> choose_template(const TextUse& use, const std::string& added_first) {
  if (!use.chats) return "{{ .Prompt }}";
  const std::optional<Frames> plain = learn_frames(use.format, false);
  // Some templates refuse every system message.
  const bool takes_system = !frames_of(use.format, 1, true).empty();
  const std::optional<Frames> with_system = takes_system ? learn_frames(use.format, true) : plain;
  if (!plain || !with_system) return std::nullopt;
  return go_template(*plain, *with_system, added_first);
}

std::vector<std::string> stop_strings(const TextUse& use) {
  std::vector<std::string> stops;
  const auto add = [&](const std::string& stop) {
    if (!stop.empty() && std::ranges::count(stops, stop) == 0) stops.push_back(stop);
  };
  if (use.chats) add(use.format.end_of_turn());
  for (const Token stop : use.stop_tokens) add(use.format.decode({&stop, 1}));
  return stops;
}

}  // namespace

std::string ollama_modelfile(const std::string& gguf_name, const TextUse& use, const std::string& added_first,
                             std::vector<std::string>& notices) {
  std::string file = fmt::format("FROM ./{}\n", gguf_name);
  if (const std::optional<std::string> text = choose_template(use, added_first)) {
    file += fmt::format("TEMPLATE \"\"\"{}\"\"\"\n", *text);
  } else {
    notices.emplace_back(
        "The chat template frames turns too unevenly to be turned into one for Ollama, so the "
        "Modelfile has no TEMPLATE. llama.cpp uses the one in the GGUF file.");
  }
  for (const std::string& stop : stop_strings(use)) {
    const char* quotes = stop.find('"') == std::string::npos ? "\"" : R"(""")";
    file += fmt::format("PARAMETER stop {0}{1}{0}\n", quotes, stop);
  }
  return file;
}

}  // namespace trainyard::gguf
