#include "base/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <new>
#include <system_error>
#include <utility>

namespace trainyard {
namespace {

ErrorKind standard_kind(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return ErrorKind::kOutOfMemory;
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  const int code = system == nullptr ? 0 : system->code().value();
  return code == ENOSPC || code == EDQUOT ? ErrorKind::kDiskFull : ErrorKind::kOther;
}

}  // namespace

ErrorInfo error_info(const std::exception& error) {
  if (const auto* typed = dynamic_cast<const TypedError*>(&error)) return typed->info();
  return {.kind = standard_kind(error), .message = error.what()};
}

TypedError::TypedError(ErrorInfo info) : std::runtime_error(info.message), info_(std::move(info)) {}

TypedError::TypedError(ErrorKind kind, const std::string& message)
    : TypedError(ErrorInfo{.kind = kind, .message = message}) {}

SettingError::SettingError(const std::string& key, const std::string& problem, ErrorKind kind)
    : InputError(
          ErrorInfo{.kind = kind, .message = fmt::format("[{}] {}", key, problem), .key = key, .problem = problem}) {}

FileError::FileError(const std::filesystem::path& file, const std::string& problem)
    : InputError(ErrorInfo{.kind = ErrorKind::kBadFile,
                           .message = fmt::format("{}: {}", file.string(), problem),
                           .file = file.string(),
                           .problem = problem}) {}

FileError::FileError(const std::filesystem::path& file, std::int64_t line, const std::string& problem)
    : InputError(ErrorInfo{.kind = ErrorKind::kBadFile,
                           .message = fmt::format("{}:{}: {}", file.string(), line, problem),
                           .file = file.string(),
                           .line = line,
                           .problem = problem}) {}

}  // namespace trainyard
