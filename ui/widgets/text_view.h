#pragma once

#include <QPlainTextEdit>

namespace trainyard {

/// Read-only fixed-width text that keeps its scroll position when the text is replaced.
class TextView : public QPlainTextEdit {
  Q_OBJECT
 public:
  enum class Kind : std::uint8_t { kYaml, kLog };

  /// A log that is scrolled to its end stays there.
  TextView(const QString& name, Kind kind);

  void showText(const QString& text);

 private:
  Kind kind_;
  QString text_;
};

}  // namespace trainyard
