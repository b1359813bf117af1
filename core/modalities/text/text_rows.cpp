#include <algorithm>

#include "base/error.h"
#include "modalities/text/chat_text.h"
#include "modalities/text/text_modality.h"
#include "modalities/text/text_samples.h"
#include "text/chat/thoughts.h"

// TextModality's way back from samples to the rows that they came from.

namespace trainyard {
namespace {

/// Reads the wanted rows of one file again.
class RowReader {
 public:
  RowReader(const DataFile& file, const ExampleParser& parser, const TextFormat& format, RowDetail detail)
      : file_(file),
        parser_(parser),
        format_(format),
        detail_(detail),
        constant_system_(detail == RowDetail::kFields ? "" : find_constant_system(file, parser)),
        thoughts_(text::ThoughtSyntax::of_template(format.chat_template_source())) {
    if (thoughts_.has_think_tags() && format.chat_template_source().find(text::kThinkOpen) == std::string::npos) return;
    empty_thoughts_.push_back(format.encode(thoughts_.no_thoughts, false));
    // The prompt may have opened them.
    if (thoughts_.no_thoughts.starts_with(thoughts_.opening)) {
      empty_thoughts_.push_back(format.encode(thoughts_.no_thoughts.substr(thoughts_.opening.size()), false));
    }
  }

  /// `samples` are all from this file.
  void visit_rows(const Dataset& dataset, std::span<const std::int64_t> samples, const RowVisitor& visit) const {
    const auto& stored = dataset.as<TextSamples>();
    RowLocation wanted = stored.place(dataset.stored_index(samples.front()));
    std::int64_t number = 0;
    RowReadOptions reading = parser_.read_options();
    reading.csv.keeps_every_cell = true;  // data.exclude may name any column.
    read_rows_while(file_.path, file_.format, reading, [&](RawRow raw) {
      if (number++ < wanted.row) return true;
      if (raw.line != wanted.line) return false;
      visit(samples.front(), content_of(std::move(raw)));
      samples = samples.subspan(1);
      if (!samples.empty()) wanted = stored.place(dataset.stored_index(samples.front()));
      return !samples.empty();
    });
    if (!samples.empty()) throw FileError(file_.path, "The file changed while it was being read. Start again.");
  }

 private:
  [[nodiscard]] RowContent content_of(RawRow raw) const {
    const bool is_plain = raw.kind == RawRow::Kind::kText;
    RowContent row{.fields = parse_row(file_.path, std::move(raw))};
    if (detail_ == RowDetail::kFields) return row;
    const Example example = is_plain ? Document{row.fields["text"]} : parser_.read(row.fields);
    if (const auto* chat = std::get_if<Chat>(&example)) {
      add_chat(*chat, row);
    } else if (const auto* tokens = std::get_if<LabelledTokens>(&example)) {
      add_tokens(*tokens, row);
    } else if (const auto* document = std::get_if<Document>(&example)) {
      row.prompt = document->text;
    }
    return row;
  }

  void add_chat(const Chat& chat, RowContent& row) const {
    std::optional<Exchange> exchange = last_exchange(chat.messages);
    if (!exchange) return;
    row.prompt = readable_prompt(exchange->prompt, constant_system_);
    row.reference = text::ThoughtReader(thoughts_).read(exchange->reply);
    if (exchange->prompt.empty()) return;
    if (detail_ == RowDetail::kPromptIds)
      row.prompt_ids = format_.encode_prompt(exchange->prompt, chat.tools, chat.variables);
    if (exchange->calls_tools || (detail_ == RowDetail::kPromptIds && !empty_thoughts_.empty()))
      follow_template(chat, *exchange, row);
  }

  /// Adjusts the row where the template trains on more than the reply's text.
  void follow_template(const Chat& chat, const Exchange& exchange, RowContent& row) const {
    const LabelledTokens sample = std::move(format_.encode_chat(chat.messages, chat.tools, chat.variables).front());
    ReplySpan reply = find_last_reply(sample.labels);
    const std::span<const Token> ids = std::span(sample.input_ids).first(reply.end);
    // With this block in its prompt, a base model answers at once too, instead of being cut off while it thinks.
    for (const std::vector<Token>& block : empty_thoughts_) {
      if (std::ranges::mismatch(block, ids.subspan(reply.begin)).in1 != block.end()) continue;
      reply.begin += block.size();
      if (!row.prompt_ids.empty()) std::ranges::copy(block, std::back_inserter(row.prompt_ids));
      break;
    }
    // Each template writes a tool call in its own way, and the model answers in that way.
    if (exchange.calls_tools) row.reference = decode_reply(format_, ids.first(reply.begin), ids.subspan(reply.begin));
  }

  void add_tokens(const LabelledTokens& tokens, RowContent& row) const {
    const ReplySpan reply = find_last_reply(tokens.labels);
    const std::span<const Token> prompt = std::span(tokens.input_ids).first(reply.begin);
    row.prompt = format_.decode(prompt);
    if (reply.begin == reply.end) return;
    row.reference =
        decode_reply(format_, prompt, std::span(tokens.input_ids).subspan(reply.begin, reply.end - reply.begin));
    if (detail_ == RowDetail::kPromptIds) row.prompt_ids.assign(prompt.begin(), prompt.end());
  }

  const DataFile& file_;
  const ExampleParser& parser_;
  const TextFormat& format_;
  RowDetail detail_;
  std::string constant_system_;
  text::ThoughtSyntax thoughts_;
  /// What a reasoning template may put before a reply that has no reasoning.
  std::vector<std::vector<Token>> empty_thoughts_;
};

}  // namespace

RowKeys TextModality::row_keys(const Dataset& dataset, std::int64_t sample) const {
  const auto& samples = dataset.as<TextSamples>();
  const std::int64_t stored = dataset.stored_index(sample);
  if (samples.has_windows()) {
    const LabelledTokens window = samples.sample(stored);
    const std::uint64_t hash = hash_bytes(std::as_bytes(std::span(window.input_ids)));
    return {hash, hash};
  }
  const RowRecord& row = samples.row(stored);
  return {row.input_key, row.whole_key, row.is_truncated != 0};
}

void TextModality::visit_rows(const Recipe& recipe, const std::string& key, const Dataset& dataset,
                              std::span<const std::int64_t> samples, RowDetail detail, const RowVisitor& visit) const {
  const auto& stored = dataset.as<TextSamples>();
  if (stored.has_windows()) {
    for (const std::int64_t sample : samples) {
      RowContent row{.fields = {{"window", hash_digits(row_keys(dataset, sample).whole)}}};
      if (detail != RowDetail::kFields) {
        row.prompt = format().decode(stored.sample(dataset.stored_index(sample)).input_ids);
      }
      visit(sample, std::move(row));
    }
    return;
  }
  std::vector<std::string> notices;
  const std::vector<DataFile> files = find_data_files(recipe, key, notices);
  const ExampleParser parser(recipe);
  const auto file_of = [&](std::int64_t sample) { return stored.place(dataset.stored_index(sample)).file; };
  while (!samples.empty()) {
    const std::int64_t file = file_of(samples.front());
    if (file >= std::ssize(files) || files[file].path != dataset.origin(samples.front()).file) {
      throw SettingError(key, "Its files changed while they were being read. Start again.");
    }
    const auto count = std::ranges::upper_bound(samples, file, {}, file_of) - samples.begin();
    RowReader(files[file], parser, format(), detail).visit_rows(dataset, samples.first(count), visit);
    samples = samples.subspan(count);
  }
}

}  // namespace trainyard
