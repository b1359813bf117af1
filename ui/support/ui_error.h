#pragma once

#include <QString>

#include "base/error.h"

namespace trainyard {

/// An error to show in the window, from a `trainyard` process or from an exception.
struct UiError {
  QString key;      ///< The setting to correct, if any.
  QString message;  ///< Without the key.
  ErrorKind kind = ErrorKind::kOther;

  static UiError from(const ErrorInfo& error) {
    return {QString::fromStdString(error.key),
            QString::fromStdString(error.key.empty() ? error.message : error.problem), error.kind};
  }

  [[nodiscard]] QString text() const { return key.isEmpty() ? message : "[" + key + "] " + message; }
};

}  // namespace trainyard
