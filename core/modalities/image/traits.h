#pragma once

#include "modalities/common/modality_traits.h"

namespace trainyard {

/// The traits of the image task.
inline constexpr ModalityTraits kImageTraits = {
    .title = "Images",
    .sample_noun = "image",
    .unit_plural = "images",
    .accuracy_name = "accuracy",
    .inference = InferenceKind::kClassification,
    .file_inference = {.command = "classify",
                       .action = "Classify",
                       .progress = "Classifying",
                       .file_filter = "Images (*.png *.jpg *.jpeg *.bmp *.gif)",
                       .empty_title = "Classify an image",
                       .empty_hint = "Choose an image, or drop one on the window."},
    .export_formats = {"hf"},
    .stops_on_bad_row = true,
};

}  // namespace trainyard
