#pragma once

#include <vector>

#include "base/json.h"
#include "base/progress.h"
#include "data/data_files.h"
#include "recipe/choices.h"
#include "text/chat/text_format.h"

namespace trainyard {

/// Streams the files through every usable core into token files in `folder`, and returns the facts about them. The
/// result does not depend on the threads. Throws InputError.
Json tokenise(const std::vector<DataFile>& files, const Recipe& recipe, const TextFormat& format,
              const std::filesystem::path& folder, const ProgressSink& progress);

}  // namespace trainyard
