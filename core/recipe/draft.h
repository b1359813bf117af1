#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "recipe/recipe.h"

// Parses a recipe that is being edited, and collects its errors instead of throwing. Nothing here accesses the disk.

namespace trainyard {

/// Pass this as the base folder to leave paths unresolved.
inline constexpr const char* kPathsAsWritten = "<as written>";

struct DraftProblem {
  std::string key;  ///< Empty if the error concerns the whole text.
  int line = 0;     ///< 1-based.
  std::string message;
};

struct Draft {
  Recipe recipe;                     ///< Unvalidated, with unresolved paths and no DeepSpeed config applied.
  std::map<std::string, int> lines;  ///< The line of each key and section in the text.
  std::vector<DraftProblem> problems;
  bool is_readable = true;  ///< If false, the YAML did not parse and only `problems` is meaningful.
};

/// Parses `text`, continuing after a bad key or value. `output` is the default run folder.
Draft read_draft(const std::string& text, const std::filesystem::path& output);

}  // namespace trainyard
