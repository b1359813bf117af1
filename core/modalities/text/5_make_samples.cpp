#include "modalities/text/5_make_samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/random.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

constexpr std::size_t kMaxNotedFields = 1000;

bool has_no_loss(const LabelledTokens& tokens) { return count_supervised(tokens.labels) == 0; }

}  // namespace

SampleMaker::SampleMaker(const Recipe& recipe, const std::vector<DataFile>& files, const fs::path& folder)
    : files_(files),
      task_(recipe.task),
      settings_(recipe.data),
      writer_(folder),
      source_sizes_(files.back().source + 1) {}

void SampleMaker::add(const TokenizedRow& row) {
  if (row.is_first_part) {
    ++report_.read;
    document_ = {row.place};
  }
  report_.chats += row.is_chat ? 1 : 0;
  report_unused_fields(row);
  if (row.error) {
    report_.malformed.add(*row.error);
  } else if (row.is_listed) {
    report_.excluded.add(note(row.place));
  } else if (row.is_excluded) {
    report_.held_out.add(note(row.place));
  } else if (row_kind(task_) == RowKind::kPrompts) {
    add_prompt(row);
  } else if (is_preference(task_)) {
    add_rated(row);
  } else if (row.is_first_part && row.is_last_part && std::ranges::all_of(row.samples, has_no_loss)) {
    report_.label_free.add(note(row.place));
  } else if (task_ == Task::kPretrain) {
    for (const LabelledTokens& tokens : row.samples) add_to_windows(row, tokens);
    document_.hash = RandomKey(document_.hash ^ row.hash).bits();
    if (row.is_last_part) writer_.add_row(document_);
  } else {
    add_samples(row);
  }
}

void SampleMaker::report_unused_fields(const TokenizedRow& row) {
  std::vector<std::string> names;
  for (const std::string& name : row.unused_fields) {
    if (noted_fields_.size() < kMaxNotedFields && noted_fields_.emplace(row.place.file, name).second)
      names.push_back(name);
  }
  if (names.empty()) return;
  report_.guesses.add(
      {files_[row.place.file].path.string(), 0,
       fmt::format("The text in {} is not used. If it should be, say how in data.columns.", fmt::join(names, ", "))});
}

Json SampleMaker::finish() {
  close_window();
  Json metadata = writer_.finish();
  metadata["largest_token"] = largest_token_;
  metadata["largest_token_place"] = {largest_token_place_.file, largest_token_place_.line};
  metadata["kind"] = row_kind(task_);
  metadata["splits_rows"] = splits_rows_;
  metadata["source_sizes"] = source_sizes_;
  metadata["report"] = to_json(report_);
  for (const DataFile& file : files_) metadata["files"].push_back(file.path.string());
  return metadata;
}

bool SampleMaker::is_long(const TokenizedRow& row) const {
  return std::ranges::any_of(
      row.samples, [&](const LabelledTokens& tokens) { return std::ssize(tokens.labels) > settings_.max_length; });
}

void SampleMaker::add_row(const TokenizedRow& row, bool continues, bool is_truncated) {
  writer_.add_row({row.place, row.hash, continues ? 1 : 0, row.keys.input, row.keys.whole, is_truncated ? 1 : 0,
                   row.keys.rated.value_or(0)});
  splits_rows_ = splits_rows_ || continues;
}

void SampleMaker::add_samples(const TokenizedRow& row) {
  const bool is_cut = is_long(row);
  std::int64_t written = 0;
  for (const LabelledTokens& tokens : row.samples) {
    const std::int64_t length = std::min(settings_.max_length, std::ssize(tokens.labels));
    const auto ids = std::span(tokens.input_ids).first(length);
    const auto labels = std::span(tokens.labels).first(length);
    if ((is_cut && settings_.on_long_row == LongRowPolicy::kDrop) || count_supervised(labels) == 0) continue;
    track_largest_token(ids, row.place);
    track_largest_token(labels, row.place);
    write(ids, labels, row.place);
    add_row(row, written++ > 0, is_cut);
  }
  if (is_cut) (written == 0 ? report_.dropped : report_.cut).add(note(row.place));
}

void SampleMaker::add_rated(const TokenizedRow& row) {
  const bool is_cut = is_long(row);
  std::vector<LabelledTokens> sequences = row.samples;
  for (LabelledTokens& tokens : sequences) {
    const std::int64_t length = std::min(settings_.max_length, std::ssize(tokens.labels));
    tokens.input_ids.resize(length);
    tokens.labels.resize(length);
  }
  if ((is_cut && settings_.on_long_row == LongRowPolicy::kDrop) || std::ranges::any_of(sequences, has_no_loss)) {
    (is_cut ? report_.dropped : report_.label_free).add(note(row.place));
    return;
  }
  if (sequences.size() == 2 && sequences.front().input_ids == sequences.back().input_ids) {
    report_.identical.add(note(row.place));
    return;
  }
  if (is_cut) report_.cut.add(note(row.place));
  for (const LabelledTokens& tokens : sequences) track_largest_token(tokens.input_ids, row.place);
  if (row_kind(task_) == RowKind::kPairs) {
    writer_.add_pair(sequences.front(), sequences.back(), row.place);
    ++source_sizes_[files_[row.place.file].source];
    add_row(row, /*continues=*/false, is_cut);
    return;
  }
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    write(sequences[i].input_ids, sequences[i].labels, row.place);
    writer_.add_rating(row.ratings[i]);
    add_row(row, i > 0, is_cut);
  }
}

void SampleMaker::add_prompt(const TokenizedRow& row) {
  const LabelledTokens& tokens = row.samples.front();
  // A prompt without its end would ask something else.
  if (std::ssize(tokens.input_ids) >= settings_.max_length) {
    report_.long_prompts.add(note(row.place));
    return;
  }
  track_largest_token(tokens.input_ids, row.place);
  write(tokens.input_ids, tokens.labels, row.place);
  writer_.add_texts(row.prompt, row.reference);
  add_row(row, /*continues=*/false, /*is_truncated=*/false);
}

void SampleMaker::add_to_windows(const TokenizedRow& row, const LabelledTokens& tokens) {
  // data.weights are shares of samples, so a window must not span two sources.
  if (!settings_.weights.empty() && files_[row.place.file].source != files_[window_place_.file].source) close_window();
  std::span<const Token> ids = tokens.input_ids;
  std::span<const Token> labels = tokens.labels;
  track_largest_token(ids, row.place);
  track_largest_token(labels, row.place);
  while (!ids.empty()) {
    if (window_.labels.empty()) window_place_ = row.place;
    const std::int64_t count = std::min(std::ssize(ids), settings_.max_length - std::ssize(window_.labels));
    window_.input_ids.insert(window_.input_ids.end(), ids.begin(), ids.begin() + count);
    window_.labels.insert(window_.labels.end(), labels.begin(), labels.begin() + count);
    ids = ids.subspan(count);
    labels = labels.subspan(count);
    if (std::ssize(window_.labels) == settings_.max_length) close_window();
  }
}

void SampleMaker::close_window() {
  if (count_supervised(window_.labels) > 0) write(window_.input_ids, window_.labels, window_place_);
  window_.input_ids.clear();
  window_.labels.clear();
}

void SampleMaker::write(std::span<const Token> ids, std::span<const Token> labels, RowLocation place) {
  writer_.add_sample(ids, labels, place);
  ++source_sizes_[files_[place.file].source];
}

void SampleMaker::track_largest_token(std::span<const Token> tokens, RowLocation place) {
  if (tokens.empty()) return;
  const Token largest = std::ranges::max(tokens);
  if (largest <= largest_token_) return;
  largest_token_ = largest;
  largest_token_place_ = place;
}

}  // namespace trainyard
