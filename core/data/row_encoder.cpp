#include "data/row_encoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "data/file_rows.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

/// Whether giving a chat its `tools`, or else its reply's `tool_calls`, changes its tokens.
bool template_shows(const TextFormat& format, const std::string& field) {
  const Json chat = Json::parse(R"([{"role": "user", "content": "a"}, {"role": "assistant", "content": ""}])");
  const Json functions = Json::parse(R"([{"type": "function", "id": "123456789", "function":
      {"name": "a", "description": "a", "parameters": {"type": "object", "properties": {}}, "arguments": {}}}])");
  Json calling = chat;
  calling[1][field] = functions;
  try {
    const LabelledTokens shown =
        field == "tools" ? format.encode_chat(chat, functions)[0] : format.encode_chat(calling)[0];
    return shown.input_ids != format.encode_chat(chat)[0].input_ids;
  } catch (const InputError&) {
    return true;  // A template that is particular about its chats judges each row itself.
  }
}

bool calls_tools(const Json& message) { return message.contains("tool_calls") && !message["tool_calls"].empty(); }

[[noreturn]] void refuse_loss_of(const std::string& field) {
  throw InputError("The field " + field +
                   " would be lost, since the chat template leaves it out. Choose a template "
                   "for tools with model.template, or put them into the messages' text.");
}

LabelledTokens all_supervised(std::vector<Token> ids) {
  LabelledTokens tokens{.labels = ids};
  tokens.input_ids = std::move(ids);
  return tokens;
}

}  // namespace

RowEncoder::RowEncoder(const Recipe& recipe, TextFormat format)
    : shapes_(recipe),
      format_(std::move(format)),
      parts_(format_),
      task_(recipe.task),
      encoding_(recipe.data.encoding),
      delimiter_(parse_delimiter(recipe.data.delimiter)),
      shows_tools_(template_shows(format_, "tools")),
      shows_calls_(template_shows(format_, "tool_calls")) {
  check_encoding(encoding_);
}

void RowEncoder::note_unused_fields(const DataFile& file, const RawRow& row, const NoticeSink& notice) const {
  try {
    const std::vector<std::string> names = shapes_.unused_prose(parse_row(file.path, row));
    if (names.empty()) return;
    notice(
        fmt::format("The text in {} is not used. If it should be, say how in data.columns.", fmt::join(names, ", ")));
  } catch (const InputError&) {
    return;  // The row's fault is reported when it is encoded.
  }
}

void RowEncoder::read(const DataFile& file, const RowSink& take, const NoticeSink& notice,
                      const std::function<void(double)>& progress) const {
  bool is_first = file.format != FileFormat::kText;
  const RowSink sink = [&](RawRow row) {
    if (std::exchange(is_first, false)) note_unused_fields(file, row, notice);
    take(std::move(row));
  };
  RowReading reading{encoding_, {delimiter_, [&](const std::string& name) { return shapes_.is_field(name); }}};
  if (task_ == Task::kPretrain) {
    reading.read_plain_text = [&](TextWindow& window, const RowSink& parts) { parts_.read(window, parts); };
  }
  read_file_rows(file, reading, sink, notice, progress);
}

LabelledTokens RowEncoder::encode(const std::filesystem::path& file, RawRow row) const {
  const std::int64_t line = row.line;
  if (row.is_part()) {
    check_row_text(file, row);
    LabelledTokens tokens = all_supervised(parts_.encode(row));
    return row.continues ? std::move(tokens) : ended(std::move(tokens));
  }
  const bool is_plain = row.kind == RawRow::Kind::kText;
  Json fields = parse_row(file, std::move(row));
  try {
    // data.columns is about the files that have columns.
    return encode_example(is_plain ? Document{fields["text"]} : shapes_.read(std::move(fields)));
  } catch (const InputError& error) {
    throw FileError(file, line, error.what());
  }
}

LabelledTokens RowEncoder::encode_example(Example example) const {
  if (const auto* document = std::get_if<Document>(&example)) {
    return document->text.empty() ? LabelledTokens() : ended(all_supervised(format_.encode(document->text, true)));
  }
  if (const auto* chat = std::get_if<Chat>(&example)) {
    if (!shows_tools_ && !chat->tools.is_null()) refuse_loss_of("tools");
    if (!shows_calls_ && std::ranges::any_of(chat->messages, calls_tools)) refuse_loss_of("tool_calls");
    LabelledTokens tokens = format_.encode_chat(chat->messages, chat->tools)[0];
    return task_ == Task::kPretrain ? ended(all_supervised(std::move(tokens.input_ids))) : std::move(tokens);
  }
  auto& ready = std::get<LabelledTokens>(example);
  return task_ == Task::kPretrain ? ended(std::move(ready)) : std::move(ready);
}

LabelledTokens RowEncoder::ended(LabelledTokens tokens) const {
  if (!tokens.input_ids.empty() && tokens.input_ids.back() != format_.end_token()) {
    tokens.append(format_.end_token(), true);
  }
  return tokens;
}

}  // namespace trainyard
