#pragma once

#include <QWidget>

namespace trainyard {

/// A stacked bar of one rank's memory use against its device's capacity, with a legend.
class MemoryBar : public QWidget {
  Q_OBJECT
  Q_PROPERTY(QString text READ accessibleDescription)
 public:
  MemoryBar();

  /// `parts` is the field of that name in `trainyard check --json`.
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

  /// The rectangles of the legend's entries, which wrap.
  [[nodiscard]] QList<QRect> legendRects(int width) const;

  QList<Part> parts_;
  qint64 capacity_ = 0;
};

}  // namespace trainyard
