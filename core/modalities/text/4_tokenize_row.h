#pragma once

#include <functional>
#include <string>

#include "data/io/rows.h"
#include "modalities/text/3_row_to_example.h"
#include "modalities/text/document_parts.h"
#include "modalities/text/row_describer.h"
#include "modalities/text/tokenized_row.h"

namespace trainyard {

/// Stage 4 of the text pipeline (see text_modality.h): turns a row into token ids and labels.
class RowTokenizer {
 public:
  /// `format` must outlive it. Throws InputError.
  RowTokenizer(const Recipe& recipe, const TextFormat& format, const std::vector<DataFile>& files);

  /// For stage 2: streams the file's raw rows. It is here because where a row ends depends on the known fields and the
  /// tokenizer. `progress` receives the fraction read. Throws FileError if row boundaries cannot be found.
  void read(const DataFile& file, const RowSink& take, const NoticeSink& notice,
            const std::function<void(double)>& progress) const;

  /// Parses and tokenizes `raw` into `row`. Throws FileError. Thread-safe.
  void encode(const DataFile& file, RawRow raw, TokenizedRow& row) const;

 private:
  void encode_prompt_row(PromptWithReplies example, TokenizedRow& row) const;
  [[nodiscard]] std::vector<LabelledTokens> encode_example(ParsedRow example) const;
  [[nodiscard]] std::vector<LabelledTokens> encode_chat(Chat chat) const;
  [[nodiscard]] LabelledTokens with_eos(LabelledTokens tokens) const;

  ExampleParser parser_;
  const TextFormat& format_;
  DocumentParts parts_;
  Task task_;
  std::int64_t max_length_;
  std::vector<RowDescriber> describers_;  ///< For rows of prompts: one per file.
};

}  // namespace trainyard
