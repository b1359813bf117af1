#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>

namespace trainyard {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

/// A fault in what the user gave us, as opposed to a failure while running. Programs exit with kExitBadInput.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Reads "[key] problem". The key travels with the error, so that the form can mark its field.
class SettingError : public InputError {
 public:
  SettingError(const std::string& key, const std::string& problem)
      : InputError("[" + key + "] " + problem), key_(key), problem_(problem) {}

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  std::string key_;
  std::string problem_;
};

/// Reads "file: problem" or "file:line: problem". Lines count from 1.
class FileError : public InputError {
 public:
  FileError(const std::filesystem::path& file, const std::string& problem)
      : InputError(file.string() + ": " + problem) {}
  FileError(const std::filesystem::path& file, std::int64_t line, const std::string& problem)
      : InputError(file.string() + ":" + std::to_string(line) + ": " + problem) {}
};

/// A failure that would only come again if the run were restarted.
class FinalError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace trainyard
