#pragma once

#include "modalities/common/modality_traits.h"
#include "modalities/text/row_texts.h"

namespace trainyard {

/// The traits of text. The tasks sft and pretrain differ only in how the model is prompted.
constexpr ModalityTraits text_traits(std::string_view title, InferenceKind inference) {
  return {
      .title = title,
      .sample_noun = "sample",
      .unit_plural = "tokens",
      .accuracy_name = "token accuracy",
      .inference = inference,
      .export_formats = {"hf", "peft", "gguf"},
      .has_tokens = true,
      .has_text_rows = true,
      .stops_on_bad_row = true,
      .find_source_texts = find_row_texts,
  };
}

inline constexpr ModalityTraits kSftTraits = text_traits("Fine-tuning", InferenceKind::kChat);
inline constexpr ModalityTraits kPretrainTraits = text_traits("Pretraining", InferenceKind::kCompletion);

}  // namespace trainyard
