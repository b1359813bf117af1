#pragma once

#include "text/tokenizer/description.h"

namespace trainyard::text {

/// Whether a tokenizer.json has version 2.0, which tokenizers 1.0 writes, and not 1.0. Throws DescriptionError for any
/// other.
bool is_version_2(const Description& description);

/// The same tokenizer in version 1.0, which every release of the library reads. Throws DescriptionError for what that
/// cannot say.
Description as_version_1(Description description);

}  // namespace trainyard::text
