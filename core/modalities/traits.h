#pragma once

#include "modalities/common/modality_traits.h"
#include "recipe/choices.h"

namespace trainyard {

/// Returns the task's row of traits. Code that comes after core/modalities uses this instead of comparing Task values.
const ModalityTraits& traits_of(Task task);

}  // namespace trainyard
