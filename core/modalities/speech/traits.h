#pragma once

#include "modalities/common/modality_traits.h"
#include "modalities/speech/transcripts.h"

namespace trainyard {

/// The traits of the speech task.
inline constexpr ModalityTraits kSpeechTraits = {
    .title = "Speech",
    .sample_noun = "clip",
    .unit_plural = "tokens",
    .accuracy_name = "token accuracy",
    .inference = InferenceKind::kTranscription,
    .file_inference = {.command = "transcribe",
                       .action = "Transcribe",
                       .progress = "Transcribing",
                       .file_filter = "Recordings (*.wav *.flac *.mp3 *.ogg *.opus)",
                       .empty_title = "Transcribe a clip",
                       .empty_hint = "Choose a recording, or drop one on the window."},
    .export_formats = {"hf", "peft", "mooer"},
    .has_tokens = true,
    .decodes_in_step = true,
    .scores_transcripts = true,
    .find_source_texts = find_transcripts,
    .stamp_all_data = stamp_clips,
};

}  // namespace trainyard
