#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "recipe/choices.h"

namespace trainyard {

/// How a user tries out a trained model.
enum class InferenceKind : std::uint8_t {
  kChat,            ///< Messages in, replies out.
  kCompletion,      ///< Text in, its continuation out.
  kTranscription,   ///< A file in, text out.
  kClassification,  ///< A file in, class probabilities out.
};

/// For a model whose input is a file: the command that runs it, and the window's labels.
struct FileInference {
  std::string_view command;      ///< "transcribe"
  std::string_view action;       ///< "Transcribe"
  std::string_view progress;     ///< "Transcribing"
  std::string_view file_filter;  ///< "Recordings (*.wav *.flac)"
  std::string_view empty_title;  ///< "Transcribe a clip"
  std::string_view empty_hint;   ///< "Choose a recording, or drop one on the window."
};

/// Text from the data files, by file and then by line.
using SourceTexts = std::map<std::string, std::map<std::int64_t, std::string>>;

/// What the loop, the CLI and the window need to know about a task, so that none of them compares Task values. The
/// rows are in modalities/NAME/traits.h, and traits_of() in modalities/traits.h looks them up.
struct ModalityTraits {
  std::string_view title;          ///< The label on the window's start page: "Fine-tuning", "Speech".
  std::string_view sample_noun;    ///< Singular, lower case, with a plural in s: "sample", "pair", "clip".
  std::string_view unit_plural;    ///< What throughput counts, lower case: "tokens", "images".
  std::string_view accuracy_name;  ///< Lower case: "token accuracy", "accuracy".

  InferenceKind inference = InferenceKind::kChat;
  FileInference file_inference;  ///< Empty unless takes_files().
  /// The values of `trainyard export --format` that apply. "peft" and "mooer" also need a LoRA adapter.
  std::array<std::string_view, 4> export_formats;

  bool has_tokens = false;          ///< The model is a language model, with a tokenizer.
  bool has_text_rows = false;       ///< Samples are tokenized rows of text files, with a RowReport.
  bool decodes_in_step = false;     ///< Samples are decoded during a step, so one can fail then (data.max_bad_share).
  bool scores_transcripts = false;  ///< Validation generates transcripts and reports WER and CER.
  bool stops_on_bad_row = false;    ///< With data.on_bad_row: error, one malformed row stops the run.

  /// Fills in the requested lines from the recipe's training files. Null where samples have no text.
  void (*find_source_texts)(const Recipe& recipe, SourceTexts& texts) = nullptr;
  /// Returns one hash of all the training data. Null where files are hashed one by one (has_text_rows) or not at all.
  std::string (*stamp_all_data)(const Recipe& recipe) = nullptr;

  [[nodiscard]] constexpr bool is_chat() const { return inference == InferenceKind::kChat; }
  [[nodiscard]] constexpr bool is_completion() const { return inference == InferenceKind::kCompletion; }
  [[nodiscard]] constexpr bool takes_files() const { return !file_inference.command.empty(); }
  [[nodiscard]] constexpr bool exports_to(std::string_view format) const {
    return std::ranges::find(export_formats, format) != export_formats.end();
  }
};

}  // namespace trainyard
