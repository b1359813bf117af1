#pragma once

#include <fmt/format.h>

#include <cmath>
#include <iostream>
#include <optional>
#include <string>

#include "base/json.h"

// Output helpers shared by the commands.

namespace trainyard::cli {

inline void print_row(const char* label, const std::string& text) {
  std::cout << fmt::format("{:<12}{}\n", label, text);
}

template <typename Items, typename Convert>
void print_json_array(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  std::cout << json_line(array) << "\n";
}

inline std::string loss_text(const std::optional<double>& loss) {
  return loss && !std::isnan(*loss) ? fmt::format("{:.4f}", *loss) : "-";
}

}  // namespace trainyard::cli
