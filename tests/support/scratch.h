#pragma once

#include <QTemporaryDir>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"

namespace trainyard::testing {

/// A temporary folder that is removed with this object.
class Scratch {
 public:
  [[nodiscard]] std::filesystem::path path() const;

  /// Writes a file below the folder, making its parents, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content);

 private:
  QTemporaryDir folder_;
};

/// The message of the InputError that `action` throws; empty if it throws none.
template <typename Action>
QString input_error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return QString::fromUtf8(error.what());
  }
  return {};
}

}  // namespace trainyard::testing

#define VERIFY_CONTAINS(text, part) QVERIFY2(QString(text).contains(part), qPrintable("Got: " + QString(text)))
