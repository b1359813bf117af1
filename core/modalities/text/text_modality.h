#pragma once

#include "modalities/common/modality.h"

// From a file to a training sample. text_loader.cpp runs these stages, unless their result is already in the cache:
//
//   1_find_files      data.train -> files, leaving out those of other splits
//   2_read_rows       file -> raw rows (with data/io); runs stages 3 and 4 on worker threads
//   3_row_to_example  row -> a chat, a document or ready-made input_ids (with fields/), or a prompt with its
//                     rated replies or its reference answer (reply_parser)
//   4_tokenize_row    example -> token ids and labels. This is where a row becomes tokens.
//                     For a chat, TextFormat::encode_chat (core/text/chat) applies the template and the loss mask.
//   5_make_samples    tokens -> samples: truncated, or concatenated and cut into windows for pretrain
//   6_write_tokens    samples -> arrays in the data cache, which TextSamples memory-maps

namespace trainyard {

/// Text for a language model, for every task but image and speech.
class TextModality final : public ModalityWith<TextFormat> {
 public:
  using ModalityWith::ModalityWith;

  /// Each sequence has at most data.max_length tokens, and at least one supervised token after its first. A prompt
  /// has none, and is shorter than that limit.
  [[nodiscard]] LoadedSamples load(const Recipe& recipe, const std::string& key,
                                   const std::vector<std::filesystem::path>& sources,
                                   const ProgressSink& progress) const override;
  [[nodiscard]] const TextFormat* text() const override { return &format(); }
  void save(const std::filesystem::path& folder) const override { format().save(folder); }

  void check_recipe(const CheckContext& context) const override;
  void check_dataset(const CheckContext& context, const Dataset& dataset, const std::string& key) const override;
  void check_splits(const CheckContext& context, const Dataset& train,
                    const std::optional<Dataset>& validation) const override;
  void check_lost_rows(const DataSettings& data, const RowReport& rows,
                       const std::function<bool(const char*)>& is_stated) const override;
  [[nodiscard]] Json row_reports(const Recipe& recipe, const Dataset& train,
                                 const std::optional<Dataset>& validation) const override;

  [[nodiscard]] RowKeys row_keys(const Dataset& dataset, std::int64_t sample) const override;
  void visit_rows(const Recipe& recipe, const std::string& key, const Dataset& dataset,
                  std::span<const std::int64_t> samples, RowDetail detail, const RowVisitor& visit) const override;

  [[nodiscard]] SamplePreview preview(const Dataset& dataset, std::int64_t index) const override;
  [[nodiscard]] Json sample_json(const Dataset& dataset, std::int64_t index) const override;
  [[nodiscard]] Json sample_details(const Dataset& dataset, std::int64_t index) const override;
  [[nodiscard]] Json distribution(const Dataset& dataset) const override;
};

}  // namespace trainyard
