#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>

// The exception types of the whole project. Each carries an ErrorKind, so that no code has to read a message's words.

namespace trainyard {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

/// What went wrong, in as much detail as some caller acts on.
enum class ErrorKind : std::uint8_t {
  kOther,
  kBadInput,
  kBadSetting,
  kBadFile,
  kChangedInputs,  ///< The data or base model differs from the checkpoint's; --allow-changed-inputs accepts that.
  kNeedsDownload,  ///< A hub model is not in the cache, and could not be downloaded.
  kNoSuchSample,   ///< A sample index is past the end of the dataset.
  kOutOfMemory,
  kDiskFull,
  kDiverged,  ///< The loss blew up, or the loss, gradients or weights are not finite.
  kFp16Overflow,
};

/// An error as a plain value, which can be stored or sent to another process (base/messages.h has its JSON form).
struct ErrorInfo {
  ErrorKind kind = ErrorKind::kOther;
  std::string message;    ///< The full text for the user, including the key or the file and line.
  std::string key;        ///< The recipe setting to correct, if any.
  std::string file;       ///< The file to correct, if any.
  std::int64_t line = 0;  ///< In `file`, counted from 1. 0 if unknown.
  std::string problem;    ///< `message` without its leading key or file and line. Empty if it has neither.
};

/// Describes any exception. std::bad_alloc is kOutOfMemory, and a std::system_error of ENOSPC or EDQUOT is kDiskFull.
ErrorInfo error_info(const std::exception& error);

/// The base of the exceptions below. Thrown directly, it is a failure at run time that a restart may get past.
class TypedError : public std::runtime_error {
 public:
  explicit TypedError(ErrorInfo info);
  TypedError(ErrorKind kind, const std::string& message);

  [[nodiscard]] const ErrorInfo& info() const { return info_; }

 private:
  ErrorInfo info_;
};

/// A mistake in the user's input, as opposed to a failure at run time. Programs exit with kExitBadInput.
class InputError : public TypedError {
 public:
  using TypedError::TypedError;
  explicit InputError(const std::string& message) : TypedError(ErrorKind::kBadInput, message) {}
};

/// Reads "[key] problem". The key travels with the error, so that the form can mark its field.
class SettingError : public InputError {
 public:
  SettingError(const std::string& key, const std::string& problem, ErrorKind kind = ErrorKind::kBadSetting);

  [[nodiscard]] const std::string& key() const { return info().key; }
  [[nodiscard]] const std::string& problem() const { return info().problem; }
};

/// Reads "file: problem" or "file:line: problem". Lines count from 1.
class FileError : public InputError {
 public:
  FileError(const std::filesystem::path& file, const std::string& problem);
  FileError(const std::filesystem::path& file, std::int64_t line, const std::string& problem);
};

/// A failure that would happen again after a restart, so the supervisor does not restart the run.
class FinalError : public TypedError {
 public:
  using TypedError::TypedError;
  explicit FinalError(const std::string& message) : TypedError(ErrorKind::kOther, message) {}
};

}  // namespace trainyard
