#pragma once

#include <QObject>
#include <QString>
#include <filesystem>
#include <functional>

namespace trainyard {

using Continuation = std::function<void()>;

/// Runs `work` on a pool thread, then the continuation that it returns on the GUI thread, or `failed` with the message
/// if it throws. Neither follows once `context` is gone.
void inBackground(QObject* context, std::function<Continuation()> work, std::function<void(const QString&)> failed);

inline QString fromPath(const std::filesystem::path& path) { return QString::fromStdString(path.string()); }
inline std::filesystem::path toPath(const QString& path) { return path.toStdString(); }

}  // namespace trainyard
