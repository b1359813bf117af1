#pragma once

#include <QWidget>

namespace trainyard {

/// A bar chart of counts. The hovered bar, or else the marked one, is described above the chart.
class Histogram : public QWidget {
  Q_OBJECT
  Q_PROPERTY(QString text READ accessibleDescription)
 public:
  struct Bar {
    QString name;
    qint64 count = 0;
  };

  Histogram();

  /// `first` and `last` label the ends of the axis.
  void showBars(const QList<Bar>& bars, qsizetype marked, const QString& first, const QString& last);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void leaveEvent(QEvent* event) override;

 private:
  [[nodiscard]] QString describe(qsizetype bar) const;

  QList<Bar> bars_;
  qsizetype marked_ = -1;
  qsizetype hovered_ = -1;
  QString first_;
  QString last_;
};

}  // namespace trainyard
