#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

// What the programs report on standard error: as text for a person, or as JSON lines for a program such as the window.

namespace trainyard {

/// If this environment variable is set, every message is written as one line of JSON.
constexpr const char* kJsonMessagesVariable = "TRAINYARD_JSON_MESSAGES";

enum class MessageKind : std::uint8_t { kInfo, kProgress, kNotice, kWarning, kError };

struct Message {
  MessageKind kind = MessageKind::kInfo;
  std::string text;  ///< Without a prefix such as "error: ". May have several lines.
  /// Always set for kError, which ends the program. With another kind, it is why one input was skipped.
  std::optional<ErrorInfo> error;
  std::int64_t done = 0;   ///< For kProgress.
  std::int64_t total = 0;  ///< For kProgress. 0 if unknown.

  /// `done` as a fraction of `total`, if the total is known.
  [[nodiscard]] std::optional<double> fraction() const;
};

/// "bad_setting", "out_of_memory", ...
std::string to_string(ErrorKind kind);
/// Returns kOther for anything but a kind's name, such as null or a name from a later release.
ErrorKind error_kind_named(const Json& name);

/// {"message", "error_kind"}, and "key", "file", "line" and "problem" where the error has them.
Json to_json(const ErrorInfo& error);
/// Missing fields take their defaults. Throws Json::exception if a field has the wrong type.
ErrorInfo error_from(const Json& json);

/// {"kind", "message"}, then "done" and "total" for progress, and the fields of `error` if there is one.
Json to_json(const Message& message);
/// Parses one line of a program's standard error. Any other line, such as pip's or LibTorch's, becomes a kInfo.
Message parse_message(std::string_view line);

/// Whether kJsonMessagesVariable is set.
bool prints_json_messages();

/// Writes the message to standard error: as JSON, or as text after "note: ", "warning: " or "error: ".
void print_message(const Message& message);

inline void print_info(const std::string& text) { print_message({.text = text}); }
inline void print_notice(const std::string& text) { print_message({.kind = MessageKind::kNotice, .text = text}); }
inline void print_warning(const std::string& text) { print_message({.kind = MessageKind::kWarning, .text = text}); }
inline void print_error(const ErrorInfo& error) {
  print_message({.kind = MessageKind::kError, .text = error.message, .error = error});
}

}  // namespace trainyard
