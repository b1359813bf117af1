#pragma once

#include <string>

#include "recipe/settings.h"

namespace trainyard {

/// Returns whether a search finds the setting: every word of `query` must occur in its key, label, help or keywords.
/// Case and -_./ are ignored, so "max-seq-length" finds max_seq_length. An empty query matches every setting.
bool matches_search(const Setting& setting, const std::string& query);

}  // namespace trainyard
