#include "modalities/text/4_tokenize_row.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "data/io/file_rows.h"
#include "modalities/text/reply_tokens.h"
#include "recipe/recipe.h"
#include "text/chat/message_conversion.h"

namespace trainyard {
namespace {

/// Truncates strings that are far too long for a sample, since tokenizing needs many times a text's size in memory.
/// Returns whether any was truncated.
bool shorten(Json& value, std::int64_t max_length) {
  constexpr std::int64_t kMaxTokenBytes = 128;
  const auto max_bytes = static_cast<std::size_t>(kMaxTokenBytes * std::max<std::int64_t>(max_length, 8192));
  if (auto* text = value.get_ptr<std::string*>(); text != nullptr && text->size() > max_bytes) {
    *text = text->substr(0, character_start(*text, max_bytes));
    return true;
  }
  bool is_shortened = false;
  if (value.is_structured()) {
    for (Json& item : value) is_shortened = shorten(item, max_length) || is_shortened;
  }
  return is_shortened;
}

void require_long(const std::vector<LabelledTokens>& shortened, std::int64_t max_length) {
  const auto is_long = [&](const LabelledTokens& tokens) { return std::ssize(tokens.input_ids) > max_length; };
  if (std::ranges::any_of(shortened, is_long)) return;
  throw InputError(
      "A message of more than a megabyte gives hardly any tokens, so it is not text that this tokenizer can encode. "
      "Remove the row.");
}

std::uint64_t hash_ids(std::span<const Token> ids) { return hash_bytes(std::as_bytes(ids)); }

std::uint64_t hash_both(std::uint64_t first, std::uint64_t second) {
  const std::array both = {first, second};
  return hash_bytes(std::as_bytes(std::span(both)));
}

void add_keys(TokenizedRow& row) {
  if (row.samples.empty()) return;
  row.keys = token_keys(row.samples.front());
  row.hash = hash_ids(row.samples.front().input_ids);
  if (row.ratings.size() == 2) {
    const std::uint64_t rejected = hash_ids(row.samples.back().input_ids);
    row.keys.rated = hash_both(std::min(row.hash, rejected), std::max(row.hash, rejected));
    row.keys.whole = row.hash = hash_both(row.hash, rejected);
  } else if (row.ratings.size() == 1) {
    row.keys.rated = row.hash;
    row.keys.whole = hash_both(row.hash, row.ratings.front() ? 1 : 0);
  } else if (!row.reference.empty()) {
    row.keys.whole = hash_both(row.hash, hash_bytes(std::as_bytes(std::span(row.reference))));
  }
}

LabelledTokens all_supervised(std::vector<Token> ids) {
  LabelledTokens tokens{.labels = ids};
  tokens.input_ids = std::move(ids);
  return tokens;
}

}  // namespace

RowTokenizer::RowTokenizer(const Recipe& recipe, const TextFormat& format, const std::vector<DataFile>& files)
    : parser_(recipe, format.has_chat_template()),
      format_(format),
      parts_(format_),
      task_(recipe.task),
      max_length_(recipe.data.max_length) {
  parser_.check_roles();
  if (row_kind(task_) != RowKind::kPrompts) return;
  describers_.reserve(files.size());
  for (const DataFile& file : files) {
    describers_.emplace_back(format_, find_constant_system(file, parser_), RowDetail::kTexts);
  }
}

void RowTokenizer::read(const DataFile& file, const RowSink& take, const NoticeSink& notice,
                        const std::function<void(double)>& progress) const {
  RowReadOptions reading = parser_.read_options();
  if (task_ == Task::kPretrain) {
    reading.is_row_by_row = false;
    reading.read_plain_text = [&](TextWindow& window, const RowSink& parts) { parts_.read(window, parts); };
  }
  read_file_rows(file.path, file.format, reading, take, notice, progress);
}

void RowTokenizer::encode(const DataFile& file, RawRow raw, TokenizedRow& row) const {
  const std::int64_t line = raw.line;
  if (raw.is_part()) {
    check_row_text(file.path, raw);
    LabelledTokens tokens = all_supervised(parts_.encode(raw));
    row.samples.push_back(raw.continues ? std::move(tokens) : with_eos(std::move(tokens)));
    add_keys(row);
    return;
  }
  const bool is_plain = raw.kind == RawRow::Kind::kText;
  Json fields = parse_row(file.path, std::move(raw));
  try {
    ParsedRow example =
        is_plain ? parser_.read_line(fields["text"]) : parser_.read(std::move(fields), file.rows, &row.unused_fields);
    auto* with_replies = std::get_if<PromptWithReplies>(&example);
    row.is_chat = with_replies != nullptr || std::holds_alternative<Chat>(example);
    row.is_excluded = std::holds_alternative<ExcludedRow>(example);
    if (with_replies != nullptr) {
      encode_prompt_row(std::move(*with_replies), row);
    } else if (!row.is_excluded) {
      row.samples = encode_example(std::move(example));
    }
    add_keys(row);
  } catch (const InputError& error) {
    throw FileError(file.path, line, error.what());
  }
}

void RowTokenizer::encode_prompt_row(PromptWithReplies example, TokenizedRow& row) const {
  bool is_shortened = shorten(example.prompt.messages, max_length_);
  if (is_preference(task_)) {
    for (RowReply& reply : example.replies) {
      is_shortened = shorten(reply.messages, max_length_) || is_shortened;
      row.ratings.push_back(*reply.is_good);
    }
    row.samples = encode_replies(format_, example);
  } else {
    const Chat& prompt = example.prompt;
    LabelledTokens& tokens = row.samples.emplace_back();
    tokens.input_ids = format_.encode_prompt(prompt.messages, prompt.tools, prompt.variables);
    tokens.labels.assign(tokens.input_ids.size(), kNoLoss);
    if (tokens.input_ids.empty()) throw InputError("The prompt is empty.");
    RowContent content;
    describers_.at(row.place.file).describe(std::move(example), content);
    row.prompt = std::move(content.prompt);
    row.reference = std::move(content.reference);
  }
  if (is_shortened) require_long(row.samples, max_length_);
}

std::vector<LabelledTokens> RowTokenizer::encode_example(ParsedRow example) const {
  if (auto* chat = std::get_if<Chat>(&example)) return encode_chat(std::move(*chat));
  std::vector<LabelledTokens> samples;
  if (auto* ready = std::get_if<LabelledTokens>(&example)) {
    samples.push_back(task_ == Task::kPretrain ? with_eos(std::move(*ready)) : std::move(*ready));
  } else if (const std::string& text = std::get<Document>(example).text; !text.empty()) {
    // One extra token reveals that the row will be truncated.
    const std::size_t enough = has_chat_rows(task_) ? max_length_ + 1 : std::string::npos;
    samples.push_back(with_eos(all_supervised(parts_.encode_whole(text, enough))));
  }
  return samples;
}

std::vector<LabelledTokens> RowTokenizer::encode_chat(Chat chat) const {
  const bool is_shortened = has_chat_rows(task_) && shorten(chat.messages, max_length_);
  std::vector<LabelledTokens> samples = format_.encode_chat(chat.messages, chat.tools, chat.variables);
  if (is_shortened) require_long(samples, max_length_);
  if (has_chat_rows(task_)) return samples;
  // For pretraining every token has loss, unless that would train on a masked reply.
  const bool has_mask =
      std::ranges::any_of(chat.messages, [](const Json& turn) { return turn.contains(text::kTrainField); });
  for (LabelledTokens& tokens : samples) {
    tokens = with_eos(has_mask ? std::move(tokens) : all_supervised(std::move(tokens.input_ids)));
  }
  return samples;
}

LabelledTokens RowTokenizer::with_eos(LabelledTokens tokens) const {
  if (!tokens.input_ids.empty() && tokens.input_ids.back() != format_.eos_token_id()) {
    tokens.append(format_.eos_token_id(), true);
  }
  return tokens;
}

}  // namespace trainyard
