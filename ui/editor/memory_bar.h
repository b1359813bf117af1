#pragma once

#include <QWidget>

namespace trainyard {

/// A rank's memory by part as a stacked bar, against what its device holds, with a legend.
class MemoryBar : public QWidget {
  Q_OBJECT
  Q_PROPERTY(QString text READ accessibleDescription)
 public:
  MemoryBar();

  /// `parts` is that of `trainyard check --json`.
  void showParts(const QJsonObject& parts, qint64 capacity);

  [[nodiscard]] bool hasHeightForWidth() const override { return true; }
  [[nodiscard]] int heightForWidth(int width) const override;

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  struct Part {
    QString text;
    qint64 bytes = 0;
  };

  /// Of the legend's entries, which wrap.
  [[nodiscard]] QList<QRect> places(int width) const;

  QList<Part> parts_;
  qint64 capacity_ = 0;
};

}  // namespace trainyard
