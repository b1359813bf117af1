#include "base/messages.h"

#include <algorithm>
#include <array>
#include <iostream>

#include "base/system.h"

namespace trainyard {
namespace {

// In the order of the enums.
constexpr std::array<std::string_view, 11> kErrorKindNames = {
    "other",          "bad_input",     "bad_setting", "bad_file", "changed_inputs", "needs_download",
    "no_such_sample", "out_of_memory", "disk_full",   "diverged", "fp16_overflow"};
constexpr std::array<std::string_view, 5> kMessageKindNames = {"info", "progress", "notice", "warning", "error"};
constexpr std::array<std::string_view, 5> kTextPrefixes = {"", "", "note: ", "warning: ", "error: "};

/// Returns the enum's first value if `name` is not in `names`.
template <typename Enum, typename Names>
Enum value_named(const Names& names, const Json& name) {
  const auto* const found = std::ranges::find(names, name.is_string() ? name.get<std::string>() : "");
  return static_cast<Enum>(found == names.end() ? 0 : found - names.begin());
}

}  // namespace

std::optional<double> Message::fraction() const {
  if (total <= 0) return std::nullopt;
  return static_cast<double>(done) / static_cast<double>(total);
}

std::string to_string(ErrorKind kind) { return std::string(kErrorKindNames.at(static_cast<std::size_t>(kind))); }

ErrorKind error_kind_named(const Json& name) { return value_named<ErrorKind>(kErrorKindNames, name); }

Json to_json(const ErrorInfo& error) {
  Json json = {{"message", error.message}, {"error_kind", to_string(error.kind)}};
  if (!error.key.empty()) json["key"] = error.key;
  if (!error.file.empty()) json["file"] = error.file;
  if (error.line > 0) json["line"] = error.line;
  if (!error.problem.empty()) json["problem"] = error.problem;
  return json;
}

ErrorInfo error_from(const Json& json) {
  return {.kind = error_kind_named(json.value("error_kind", Json())),
          .message = json.value("message", ""),
          .key = json.value("key", ""),
          .file = json.value("file", ""),
          .line = json.value("line", std::int64_t{0}),
          .problem = json.value("problem", "")};
}

Json to_json(const Message& message) {
  Json json = {{"kind", kMessageKindNames.at(static_cast<std::size_t>(message.kind))}};
  if (message.error) json.update(to_json(*message.error));
  json["message"] = message.text;
  if (message.kind == MessageKind::kProgress) json.update({{"done", message.done}, {"total", message.total}});
  return json;
}

Message parse_message(std::string_view line) {
  try {
    const Json json = Json::parse(line);
    Message message{.kind = value_named<MessageKind>(kMessageKindNames, json.at("kind")),
                    .text = json.at("message").get<std::string>(),
                    .done = json.value("done", std::int64_t{0}),
                    .total = json.value("total", std::int64_t{0})};
    if (message.kind == MessageKind::kError || json.contains("error_kind")) message.error = error_from(json);
    return message;
  } catch (const Json::exception&) {
    return {.text = std::string(line)};
  }
}

bool prints_json_messages() { return environment(kJsonMessagesVariable).has_value(); }

void print_message(const Message& message) {
  const std::string line = prints_json_messages()
                               ? json_line(to_json(message))
                               : std::string(kTextPrefixes.at(static_cast<std::size_t>(message.kind))) + message.text;
  // An earlier write may have failed on a full disk, which would silence the stream for good.
  std::cerr.clear();
  // One write, so that lines from several threads do not mix.
  std::cerr << line + "\n";
}

}  // namespace trainyard
