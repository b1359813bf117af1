#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// Tracks the keys of a ds_config.json, by dotted path, so that none is silently ignored. The reader takes the keys
/// that it supports, and finish() reports or rejects the rest. Errors are FileErrors.
class DeepSpeedKeys {
 public:
  DeepSpeedKeys(Json root, std::filesystem::path file) : root_(std::move(root)), file_(std::move(file)) {}

  /// Return the key's value, or null if it is absent. take() also marks the key as handled.
  [[nodiscard]] Json peek(const std::string& path);
  Json take(const std::string& path);

  /// Takes a key that has no effect in Trainyard. `reason` completes "... has no effect here, since".
  void ignore(const std::string& path, const std::string& reason);

  [[noreturn]] void reject(const std::string& path, const std::string& problem) const;

  /// Throws for unsupported keys. Returns one notice per reason for ignoring keys.
  std::vector<std::string> finish();

 private:
  /// Returns the object that contains `path`, or null.
  Json* section_of(const std::string& path);
  void check_unknown_keys(const std::string& section);

  Json root_;
  std::filesystem::path file_;
  std::vector<std::string> known_;
  std::map<std::string, std::vector<std::string>> ignored_;  ///< By reason.
};

}  // namespace trainyard
