#pragma once

#include <QObject>
#include <QString>
#include <filesystem>
#include <functional>

#include "ui/support/ui_error.h"

namespace trainyard {

// Runs blocking work off the GUI thread, and converts paths between Qt and the standard library.

using Continuation = std::function<void()>;

/// Runs `work` on a pool thread, then runs the continuation that it returns on the GUI thread. If `work` throws, calls
/// `failed` with the error instead. Neither is called once `context` has been destroyed.
void inBackground(QObject* context, std::function<Continuation()> work, std::function<void(const UiError&)> failed);

inline QString fromPath(const std::filesystem::path& path) { return QString::fromStdString(path.string()); }
inline std::filesystem::path toPath(const QString& path) { return path.toStdString(); }

}  // namespace trainyard
