#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// The keys of a ds_config.json, by dotted path, that are not yet accounted for. A reader takes those that it honours,
/// and finish() judges the rest, so none can be passed over in silence. Every refusal is a FileError.
class DeepSpeedKeys {
 public:
  DeepSpeedKeys(Json root, std::filesystem::path file) : root_(std::move(root)), file_(std::move(file)) {}

  /// Null if it is absent.
  [[nodiscard]] Json peek(const std::string& path);
  Json take(const std::string& path);

  /// Takes a key that has no effect here, and reports it with the `reason`, which follows the word "since".
  void ignore(const std::string& path, const std::string& reason);

  [[noreturn]] void refuse(const std::string& path, const std::string& problem) const;

  /// Returns a notice for each reason why keys have no effect.
  std::vector<std::string> finish();

 private:
  /// The object that would hold `path`, if there is one.
  Json* section_of(const std::string& path);
  void judge_unknown(const std::string& section);

  Json root_;
  std::filesystem::path file_;
  std::vector<std::string> known_;
  std::map<std::string, std::vector<std::string>> ignored_;  ///< By reason.
};

}  // namespace trainyard
