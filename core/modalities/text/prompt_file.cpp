#include "modalities/text/prompt_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "data/io/file_rows.h"
#include "data/io/paths.h"
#include "data/io/row_json.h"
#include "modalities/text/chat_text.h"
#include "modalities/text/prompts.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

DataFile find_file(const fs::path& path) {
  if (is_folder(path)) throw FileError(path, "This is a folder. Name one data file.");
  std::error_code missing;
  if (!fs::exists(fs::status(path, missing))) throw FileError(path, missing.message() + ".");
  try {
    return identify_data_file("FILE", path);
  } catch (const SettingError& error) {
    throw InputError(ErrorInfo{.kind = ErrorKind::kBadFile, .message = error.problem(), .file = path.string()});
  }
}

/// Tokenizing needs many times a text's size in memory, so text that cannot possibly fit is rejected before that.
void reject_huge(const Json& messages, const Decoder& decoder) {
  constexpr std::int64_t kMaxTokenBytes = 128;
  const std::int64_t bytes = std::ssize(json_line(messages));
  if (bytes <= kMaxTokenBytes * std::max<std::int64_t>(decoder.max_positions, 8192)) return;
  throw InputError(fmt::format("The prompt has {} of text. This model takes at most {} tokens.", describe_bytes(bytes),
                               decoder.max_positions - 1));
}

std::string text_of(const ParsedRow& prompt, const std::string& constant_system, const TextFormat& format) {
  if (const auto* chat = std::get_if<Chat>(&prompt)) return readable_prompt(chat->messages, constant_system);
  if (const auto* document = std::get_if<Document>(&prompt)) return document->text;
  return format.decode(std::get<LabelledTokens>(prompt).input_ids);
}

/// Returns the first supervised run after the prompt. A template may merge the prompt's last token with the reply's
/// first, and then it is the last run.
std::vector<Token> reply_after(const std::vector<Token>& prompt, const LabelledTokens& tokens) {
  const ReplySpan last = find_last_reply(tokens.labels);
  const std::size_t begin =
      prompt.size() < last.begin && tokens.labels[prompt.size()] != kNoLoss ? prompt.size() : last.begin;
  const auto labels = std::span(tokens.labels).subspan(begin, last.end - begin);
  return {labels.begin(), std::ranges::find(labels, kNoLoss)};
}

}  // namespace

std::string PromptRow::with_field(const std::string& name, const Json& value) const {
  const std::string_view members = std::string_view(fields).substr(0, fields.size() - 1);
  return fmt::format("{}{}{}:{}}}", members, members.find('"') == std::string_view::npos ? "" : ",", json_line(name),
                     json_line(value));
}

PromptFile::PromptFile(const fs::path& path, const Recipe& recipe, TextFormat format, Decoder decoder,
                       PromptOptions options)
    : file_(find_file(path)),
      parser_(recipe, format.has_chat_template()),
      data_(recipe.data),
      task_(recipe.task),
      without_template_(format.with_template("none").with_system("")),
      format_(options.raw ? without_template_ : std::move(format)),
      decoder_(std::move(decoder)),
      options_(std::move(options)) {
  if (!options_.system.empty()) format_ = format_.with_system(options_.system);
}

void PromptFile::read(const std::function<void(PromptRow)>& take, const NoticeSink& notice,
                      const std::function<void(double)>& progress) const {
  constexpr std::size_t kMaxNotices = 5;
  std::set<std::string> noticed;
  const auto notice_once = [&](const std::string& text) {
    if (notice && !text.empty() && noticed.size() < kMaxNotices && noticed.insert(text).second) notice(text);
  };
  const std::string constant_system = options_.with_replies ? find_constant_system(file_, parser_) : "";
  std::int64_t number = 0;
  const auto read_row = [&](RawRow raw) {
    PromptRow row{.number = number++, .line = raw.line};
    bool has_added_field = false;
    try {
      const bool is_line = raw.kind == RawRow::Kind::kText;
      Json fields = parse(std::move(raw), row);
      has_added_field = !options_.added_field.empty() && fields.contains(options_.added_field);
      std::vector<std::string> unused;
      if (is_line) fields = parser_.prompt_row(fields["text"]);
      const ParsedRow example = parser_.read_prompt(fields, &unused);
      if (!has_added_field) notice_once(notice_for(example, unused));
      row.prompt = encode(example);
      if (options_.with_replies) {
        row.prompt_text = text_of(example, constant_system, format_);
        add_reply(example, std::move(fields), row);
      }
    } catch (const FileError& error) {
      row.error = error.info();
    } catch (const InputError& error) {
      row.error = FileError(file_.path, row.line, error.what()).info();
    }
    if (has_added_field) {
      throw FileError(file_.path, row.line,
                      fmt::format("The row already has the field {}. Give the new one another name with --field.",
                                  options_.added_field));
    }
    take(std::move(row));
  };
  RowReadOptions reading = parser_.read_options();
  reading.csv.keeps_every_cell = true;
  read_file_rows(file_.path, file_.format, reading, read_row, notice_once, [&](double fraction) {
    if (progress) progress(fraction);
  });
}

Json PromptFile::parse(RawRow raw, PromptRow& row) const {
  const std::string json = raw.kind == RawRow::Kind::kJson ? raw.text : "";
  Json fields = parse_row(file_.path, std::move(raw));
  row.fields = json.empty() ? json_line(fields) : as_json_line(json);
  return fields;
}

std::vector<Token> PromptFile::encode(ParsedRow example) const {
  std::vector<Token> prompt;
  if (auto* chat = std::get_if<Chat>(&example)) {
    Json& messages = chat->messages;
    if (std::ranges::all_of(messages, [](const Json& turn) { return turn["role"] == "system"; })) {
      throw InputError("The chat has no message to reply to.");
    }
    reject_huge(messages, decoder_);
    prompt = format_.encode_prompt(messages, chat->tools, chat->variables);
  } else if (!options_.system.empty()) {
    throw InputError("The row is a text to continue, not a chat, so --system does not apply.");
  } else if (auto* document = std::get_if<Document>(&example)) {
    // This adds the tokens that open a document, but not those that close it.
    const Json messages = Json::array({{{"role", "user"}, {"content", std::move(document->text)}}});
    reject_huge(messages, decoder_);
    prompt = without_template_.encode_prompt(messages);
  } else {
    prompt = std::move(std::get<LabelledTokens>(example).input_ids);
  }
  if (const auto problem = prompt_problem(prompt, decoder_)) throw InputError(*problem);
  return prompt;
}

void PromptFile::add_reply(const ParsedRow& prompt, Json fields, PromptRow& row) const try {
  ParsedRow example = parser_.read(std::move(fields));
  if (const auto* rated = std::get_if<PromptWithReplies>(&example)) {
    if (rated->replies.empty() || rated->replies.front().is_good == false) return;
    example = rated->chat(0);
  }
  if (const auto* chat = std::get_if<Chat>(&example)) {
    const std::optional<Exchange> exchange = last_exchange(chat->messages);
    const auto* asked = std::get_if<Chat>(&prompt);
    if (!exchange || asked == nullptr || exchange->prompt.size() != asked->messages.size()) return;
    reject_huge(chat->messages, decoder_);
    row.reply = reply_after(row.prompt, format_.encode_chat(chat->messages, chat->tools, chat->variables).front());
  } else if (const auto* tokens = std::get_if<LabelledTokens>(&example)) {
    row.reply = reply_after(row.prompt, *tokens);
  }
} catch (const InputError&) {
  // A row that training would reject for its reply is still a prompt.
  return;
}

std::string PromptFile::notice_for(const ParsedRow& example, const std::vector<std::string>& unused) const {
  const bool is_lone_text = std::holds_alternative<Document>(example) && !data_.columns.contains("text");
  if (is_lone_text && has_chat_rows(task_) && format_.has_chat_template()) {
    return "The field text is continued with no chat template, as in training. To send it as a user's message, add "
           "data.columns.prompt=text.";
  }
  if (unused.empty()) return "";
  return fmt::format("The text in {} is not part of the prompt. If it should be, say how in data.columns.",
                     fmt::join(unused, ", "));
}

}  // namespace trainyard
