#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "recipe/recipe.h"

// A recipe while it is being typed. Nothing here touches a disk.

namespace trainyard {

/// In place of the folder that paths are relative to: they stay as they are written.
inline constexpr const char* kPathsAsWritten = "<as written>";

struct DraftProblem {
  std::string key;  ///< Empty for a fault of the whole text.
  int line = 0;     ///< From 1.
  std::string message;
};

struct Draft {
  Recipe recipe;                     ///< With paths as written, and without its DeepSpeed config. Not validated.
  std::map<std::string, int> lines;  ///< Of each key that the text states, sections too.
  std::vector<DraftProblem> problems;
  bool is_readable = true;  ///< Otherwise there is one problem, and nothing else to go by.
};

/// Reads on past a bad key or value. `output` stands in if the text names none.
Draft read_draft(const std::string& text, const std::filesystem::path& output);

}  // namespace trainyard
