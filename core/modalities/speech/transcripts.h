#pragma once

#include <string>

#include "modalities/common/modality_traits.h"

// Looks at a speech run's data from its recipe alone, without the model.

namespace trainyard {

/// Fills in each requested file and line with the transcript that the training data now holds there.
void find_transcripts(const Recipe& recipe, SourceTexts& texts);

/// Returns a hash that changes when any training clip or transcript does.
std::string stamp_clips(const Recipe& recipe);

}  // namespace trainyard
