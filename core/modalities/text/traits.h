#pragma once

#include "modalities/common/modality_traits.h"
#include "modalities/text/row_texts.h"

namespace trainyard {

/// The traits of text. Its tasks differ only in their names, and in how the model is prompted.
constexpr ModalityTraits text_traits(std::string_view title, std::string_view sample_noun,
                                     InferenceKind inference = InferenceKind::kChat) {
  return {
      .title = title,
      .sample_noun = sample_noun,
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

inline constexpr ModalityTraits kSftTraits = text_traits("Fine-tuning", "sample");
inline constexpr ModalityTraits kPretrainTraits = text_traits("Pretraining", "sample", InferenceKind::kCompletion);
inline constexpr ModalityTraits kDpoTraits = text_traits("DPO", "pair");
inline constexpr ModalityTraits kOrpoTraits = text_traits("ORPO", "pair");
inline constexpr ModalityTraits kSimpoTraits = text_traits("SimPO", "pair");
inline constexpr ModalityTraits kKtoTraits = text_traits("KTO", "sample");
inline constexpr ModalityTraits kDistillTraits = text_traits("Distillation", "sample");
inline constexpr ModalityTraits kGrpoTraits = text_traits("GRPO", "prompt");

}  // namespace trainyard
