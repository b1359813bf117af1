#include "data/row_encoder.h"

#include "base/error.h"
#include "data/in_parallel.h"

namespace trainyard {

RowEncoder::RowEncoder(const Recipe& recipe, TextFormat format)
    : shapes_(recipe), format_(std::move(format)), task_(recipe.task) {}

std::vector<EncodedRow> RowEncoder::encode(const DataFile& file, std::span<const RawRow> rows) const {
  std::vector<EncodedRow> results(rows.size());
  in_parallel(rows.size(), [&](std::size_t i) {
    try {
      results[i].tokens = encode_row(file, rows[i]);
    } catch (...) {
      results[i].failure = std::current_exception();
    }
  });
  return results;
}

LabelledTokens RowEncoder::encode_row(const DataFile& file, const RawRow& row) const {
  const Json fields = parse_row(file, row);
  try {
    return encode_example(shapes_.read(fields));
  } catch (const InputError& error) {
    throw FileError(file.path, row.line, error.what());
  }
}

LabelledTokens RowEncoder::encode_example(const Example& example) const {
  if (const auto* document = std::get_if<Document>(&example)) {
    if (document->text.empty()) return {};
    const std::vector<Token> ids = format_.encode(document->text, true);
    return ended({ids, ids});
  }
  if (const auto* chat = std::get_if<Chat>(&example)) {
    LabelledTokens tokens = format_.encode_chat(chat->messages);
    return task_ == Task::kPretrain ? ended({tokens.input_ids, tokens.input_ids}) : std::move(tokens);
  }
  const auto& ready = std::get<LabelledTokens>(example);
  return task_ == Task::kPretrain ? ended(ready) : ready;
}

LabelledTokens RowEncoder::ended(LabelledTokens tokens) const {
  if (!tokens.input_ids.empty() && tokens.input_ids.back() != format_.end_token()) {
    tokens.input_ids.push_back(format_.end_token());
    tokens.labels.push_back(format_.end_token());
  }
  return tokens;
}

}  // namespace trainyard
