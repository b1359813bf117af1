#include "modalities/text/6_write_tokens.h"

#include <algorithm>

#include "base/hash.h"

namespace trainyard {
namespace {

constexpr std::int64_t kBufferBytes = 1 << 20;

template <typename Item>
std::span<const std::byte> bytes_of(const Item& item) {
  return std::as_bytes(std::span(&item, 1));
}

}  // namespace

std::int64_t count_supervised(std::span<const Token> labels) {
  if (labels.empty()) return 0;
  return std::ranges::count_if(labels.subspan(1), [](Token label) { return label != kNoLoss; });
}

void TokenWriter::Output::add(std::span<const std::byte> bytes) {
  buffer_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (std::ssize(buffer_) >= kBufferBytes) flush();
}

void TokenWriter::Output::flush() {
  file_.write(buffer_);
  buffer_.clear();
}

void TokenWriter::Output::finish() {
  flush();
  file_.close();
}

TokenWriter::TokenWriter(const fs::path& folder)
    : folder_(folder),
      ids_(folder / token_files::kIds),
      starts_(folder / token_files::kStarts),
      samples_(folder / token_files::kSamples),
      rows_(folder / token_files::kRows) {
  starts_.add(bytes_of(tokens_));
}

void TokenWriter::add_sample(std::span<const Token> ids, std::span<const Token> labels, RowLocation place) {
  add_sequence(ids, labels);
  end_sample(std::ssize(ids), {place, count_supervised(labels)});
}

void TokenWriter::add_pair(const LabelledTokens& chosen, const LabelledTokens& rejected, RowLocation place) {
  add_sequence(chosen.input_ids, chosen.labels);
  add_sequence(rejected.input_ids, rejected.labels);
  const std::int64_t chosen_length = std::ssize(chosen.input_ids);
  extra(token_files::kChosenLengths).add(bytes_of(chosen_length));
  end_sample(chosen_length + std::ssize(rejected.input_ids),
             {place, count_supervised(chosen.labels) + count_supervised(rejected.labels)});
}

void TokenWriter::add_rating(bool is_good) {
  extra(token_files::kRatings).add(bytes_of(static_cast<std::uint8_t>(is_good)));
}

void TokenWriter::add_texts(std::string_view prompt, std::string_view reference) {
  for (const std::string_view text : {prompt, reference}) {
    extra(token_files::kTexts).add(std::as_bytes(std::span(text)));
    text_bytes_ += std::ssize(text);
    extra(token_files::kTextEnds).add(bytes_of(text_bytes_));
  }
}

TokenWriter::Output& TokenWriter::extra(const char* name) {
  const auto found = extras_.find(name);
  return (found != extras_.end() ? found : extras_.try_emplace(name, folder_ / name).first)->second;
}

void TokenWriter::add_sequence(std::span<const Token> ids, std::span<const Token> labels) {
  if (!labels_ && !std::ranges::equal(ids, labels)) {
    ids_.flush();
    fs::copy_file(folder_ / token_files::kIds, folder_ / token_files::kLabels);
    labels_.emplace(folder_ / token_files::kLabels);
  }
  ids_.add(std::as_bytes(ids));
  if (labels_) labels_->add(std::as_bytes(labels));
}

void TokenWriter::end_sample(std::int64_t length, const SampleRecord& record) {
  tokens_ += length;
  longest_ = std::max(longest_, length);
  starts_.add(bytes_of(tokens_));
  samples_.add(bytes_of(record));
}

void TokenWriter::add_row(const RowRecord& row) { rows_.add(bytes_of(row)); }

Json TokenWriter::finish() {
  for (Output* output : {&ids_, &starts_, &samples_, &rows_}) output->finish();
  if (labels_) labels_->finish();
  for (auto& [name, output] : extras_) output.finish();
  return {{"longest", longest_}, {"fingerprint", fingerprint()}};
}

/// Saved runs depend on this exact value.
std::string TokenWriter::fingerprint() const {
  Hasher hasher;
  for (const char* name :
       {token_files::kStarts, token_files::kIds, labels_ ? token_files::kLabels : token_files::kIds}) {
    hasher.add_file(folder_ / name);
  }
  for (const auto& [name, output] : extras_) hasher.add_file(folder_ / name);
  return hasher.digest();
}

}  // namespace trainyard
