#pragma once

#include <string>
#include <vector>

namespace trainyard {

/// A parameter that weight files store under other names than transformers has for it in memory.
struct StoredAs {
  std::string parameter;  ///< Inside a layer.
  /// One name, or names with * for an expert's number. Each expert's matrices are then joined by rows, and stacked.
  std::vector<std::string> stored;
};

}  // namespace trainyard
