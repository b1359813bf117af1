#pragma once

#include "modalities/common/modality_traits.h"

namespace trainyard {

/// Fills in each requested place with the row that the training files now hold there, formatted for reading.
void find_row_texts(const Recipe& recipe, SourceTexts& texts);

}  // namespace trainyard
