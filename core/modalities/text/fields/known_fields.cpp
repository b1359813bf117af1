#include "modalities/text/fields/known_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "data/io/splits.h"
#include "modalities/text/fields/field_names.h"
#include "modalities/text/fields/fields.h"
#include "modalities/text/fields/row_kinds.h"

namespace trainyard {
namespace {

using Names = std::span<const char* const>;

constexpr std::array kMedia = {"image",  "images",    "image_url", "image_path", "pixel_values",
                               "audio",  "audios",    "audio_url", "audio_path", "video",
                               "videos", "video_url", "video_path"};
constexpr std::array kPrompts = {"instruction", "instructions", "prompt", "question", "query", "input"};
constexpr std::array kContexts = {"context",  "contexts", "passage", "documents", "choices", "options",
                                  "option_a", "choice_a", "option1", "option_1",  "choice1", "opa"};
constexpr std::array kOpenings = {"system", "system_prompt", "history"};
constexpr std::array kReasonings = {"reasoning", "reasoning_content", "thinking", "chain_of_thought",
                                    "cot",       "complex_cot"};
constexpr std::array kResponses = {"response", "completion", "output", "answer",
                                   "answers",  "reply",      "target", "solution"};
constexpr std::array kLabels = {"label",     "labels", "label_text", "summary",  "translation",
                                "sentiment", "intent", "class",      "category", "emotion"};
constexpr std::array kRowMarks = {"weight", "sample_weight", "loss_weight", "loss_scale",
                                  "loss",   "loss_mask",     "train",       "trainable"};
constexpr std::array kSplits = {"split", "data_split", "partition", "set"};

bool is_filled(const Json& value) { return !value.empty() && value != Json("") && value != Json("[]"); }

/// Returns the first of `names` that is non-empty in the row and satisfies `is_lost`, or null.
template <typename Test>
const char* find_field(const Json& row, Names names, const Test& is_lost) {
  const auto found =
      std::ranges::find_if(names, [&](const char* name) { return is_filled(field(row, name)) && is_lost(name); });
  return found == names.end() ? nullptr : *found;
}

[[noreturn]] void throw_unused_field(const std::string& name, const std::string& mapping) {
  throw InputError(
      fmt::format("The field {0} would not be used. Map it in data.columns, probably as {{{1}}}, or use {{ignore: "
                  "{0}}} to do without it.",
                  name, mapping));
}

/// `response` is empty for a row whose field `prompt` is a list of messages.
[[noreturn]] void throw_lost_from_chat(const std::string& name, const std::string& mapping, const std::string& prompt,
                                       const std::string& response) {
  if (!response.empty()) throw_unused_field(name, mapping);
  throw InputError(fmt::format(
      "The field {0} would not be used. Put it into {1}, or set data.columns: {{ignore: {0}}} to do without it.", name,
      prompt));
}

bool holds_text(const Json& value, std::string_view text) {
  if (value.is_string()) return value.get_ref<const std::string&>().find(text) != std::string::npos;
  return value.is_structured() && std::ranges::any_of(value, [&](const Json& item) { return holds_text(item, text); });
}

}  // namespace

std::vector<std::string> known_field_names() {
  std::vector<std::string> all = preference_field_names();
  for (const Names names : std::initializer_list<Names>{kMedia, kPrompts, kContexts, kOpenings, kReasonings, kResponses,
                                                        kLabels, kRowMarks, kSplits}) {
    all.insert(all.end(), names.begin(), names.end());
  }
  return all;
}

void reject_media_fields(const Json& row, const std::set<std::string>& used) {
  const auto is_unused = [&](const char* name) { return !used.contains(name); };
  if (const char* name = find_field(row, kMedia, is_unused)) {
    throw InputError(
        fmt::format("The row has the field {0}, but a text model gets no images, audio or video. Use task image or "
                    "speech, or data.columns: {{ignore: {0}}} to use the text alone.",
                    name));
  }
}

void reject_unsupported_fields(const Json& row, const std::set<std::string>& used) {
  reject_media_fields(row, used);
  reject_preference_fields(row, used);
}

void require_only_text(const Json& row, Task task) {
  // A corpus may also keep the parts that its text was assembled from.
  const auto is_lost = [&](const char* name) { return has_chat_rows(task) || !is_in_chat(row[name], row["text"]); };
  const char* name = find_field(row, kResponses, is_lost);
  if (name == nullptr && has_chat_rows(task)) name = find_field(row, kLabels, is_lost);
  if (name != nullptr) throw_unused_field(name, fmt::format("prompt: text, response: {}", name));
  if (task == Task::kPretrain) return;
  const auto is_outside = [&](const char* one) { return !is_in_chat(row[one], row["text"]); };
  for (const Names names : std::initializer_list<Names>{kPrompts, kContexts}) {
    name = find_field(row, names, is_outside);
    if (name != nullptr) throw_unused_field(name, fmt::format("prompt: {}, response: text", name));
  }
}

void require_all_in_prompt(const Json& row, const std::set<std::string>& used, const Json& questions,
                           const std::string& prompt, const std::string& response, bool is_mapped) {
  const bool is_pair = !response.empty();
  const auto fail = [&](const char* name, const std::string& mapping) {
    throw_lost_from_chat(name, mapping, prompt, response);
  };
  const auto is_unasked = [&](const char* name) { return !used.contains(name) && !is_in_chat(row[name], questions); };
  const char* name = find_field(row, kContexts, is_unasked);
  // Chat datasets often keep a stale copy of the first question.
  if (name == nullptr && is_pair && !is_mapped) name = find_field(row, kPrompts, is_unasked);
  const bool has_usual_prompt = std::ranges::count(kPrompts, std::string_view(prompt)) > 0;
  if (name == nullptr && is_pair && has_usual_prompt) name = find_field(row, std::array{"input"}, is_unasked);
  if (name == nullptr && has_field(row, "A") && has_field(row, "B"))
    name = find_field(row, std::array{"A"}, is_unasked);
  if (name != nullptr) {
    const std::string_view first = name;
    const bool is_one_choice = first.ends_with('A') || first.ends_with('a') || first.ends_with('1');
    fail(name, is_one_choice
                   ? fmt::format(R"(prompt: "{{{}}}\nA. {{{}}}\nB. ...", response: {})", prompt, name, response)
                   : fmt::format("prompt: {}, input: {}, response: {}", prompt, name, response));
  }
  if (name = find_field(row, kOpenings, is_unasked);
      name != nullptr && (!is_mapped || name == std::string_view("history"))) {
    fail(name, fmt::format("system: {}", name));
  }
}

void require_all_in_chat(const Json& row, const std::set<std::string>& used, const Json& messages,
                         const std::string& prompt, const std::string& response, bool is_mapped) {
  const bool is_pair = !response.empty();
  // A choice that is also the answer is still missing from the question.
  require_all_in_prompt(row, used, Json(messages.begin(), messages.end() - (is_pair ? 1 : 0)), prompt, response,
                        is_mapped);
  const auto is_lost = [&](const char* name) { return !used.contains(name) && !is_in_chat(row[name], messages); };
  const char* name = find_field(row, kResponses, is_lost);
  if (name != nullptr && messages.back()["role"] != "assistant") {
    throw_unused_field(name, fmt::format("prompt: {}, response: {}", prompt, name));
  }
  // If data.columns names the response, the user has already chosen among the row's answers.
  if (is_mapped) return;
  const auto is_lost_reasoning = [&](const char* one) {
    constexpr std::array<std::string_view, 6> kSwitches = {"on", "off", "none", "low", "medium", "high"};
    const Json& value = row[one];
    const bool is_switch =
        read_flag(value) ||
        (value.is_string() && std::ranges::count(kSwitches, normalize_name(value.get<std::string>())) > 0);
    return !is_switch && is_lost(one);
  };
  if (name = find_field(row, kReasonings, is_lost_reasoning); name != nullptr) {
    throw_lost_from_chat(
        name, fmt::format(R"(prompt: {}, response: "<think>\n{{{}}}\n</think>\n\n{{{}}}")", prompt, name, response),
        prompt, response);
  }
  const auto is_longer_reply = [&](const char* one) {
    return row[one].is_string() && json_line(row[one]).size() > json_line(messages.back()["content"]).size() &&
           is_lost(one);
  };
  if (name = is_pair ? find_field(row, kResponses, is_longer_reply) : nullptr; name != nullptr) {
    throw InputError(fmt::format(
        "Both {0} and {1} could be the response. Say which in data.columns, as in {{response: {1}}}.", response, name));
  }
}

bool is_in_chat(const Json& value, const Json& messages) {
  if (value.is_structured())
    return std::ranges::all_of(value, [&](const Json& item) { return is_in_chat(item, messages); });
  if (value.is_null()) return true;
  const std::string text = read_text(value, "");
  const std::size_t first = text.find_first_not_of(" \t\n");
  return first == std::string::npos ||
         holds_text(messages, text.substr(first, text.find_last_not_of(" \t\n") + 1 - first));
}

bool is_masked_row(const Json& row, const std::set<std::string>& used) {
  return find_field(row, kRowMarks,
                    [&](const char* name) { return !used.contains(name) && read_flag(row[name]) == false; }) != nullptr;
}

std::optional<bool> is_held_out_row(const Json& row) {
  const char* name = find_field(row, kSplits, [&](const char* one) { return row[one].is_string(); });
  return name == nullptr ? std::nullopt : std::optional(is_held_out_split(row[name].get<std::string>()));
}

}  // namespace trainyard
