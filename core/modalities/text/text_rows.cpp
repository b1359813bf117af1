#include <algorithm>

#include "base/error.h"
#include "modalities/text/chat_text.h"
#include "modalities/text/row_describer.h"
#include "modalities/text/text_modality.h"
#include "modalities/text/text_samples.h"

// TextModality's way back from samples to the rows that they came from.

namespace trainyard {
namespace {

/// Reads the wanted rows of one file again.
class RowReader {
 public:
  RowReader(const DataFile& file, const ExampleParser& parser, const TextFormat& format, RowDetail detail)
      : file_(file),
        parser_(parser),
        detail_(detail),
        describer_(format, detail == RowDetail::kFields ? "" : find_constant_system(file, parser), detail) {}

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
    describer_.describe(is_plain ? parser_.read_line(row.fields["text"]) : parser_.read(row.fields), row);
    return row;
  }

  const DataFile& file_;
  const ExampleParser& parser_;
  RowDetail detail_;
  RowDescriber describer_;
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
  return {row.input_key, row.whole_key, row.is_truncated != 0,
          row.rated_key == 0 ? std::nullopt : std::optional(row.rated_key)};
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
  const ExampleParser parser(recipe, format().has_chat_template());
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
