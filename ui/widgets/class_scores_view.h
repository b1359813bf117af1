#pragma once

#include <QImage>
#include <QWidget>

class QLabel;

namespace trainyard {

class TableModel;

/// An image beside the probability of each class, the likeliest first.
class VerdictView : public QWidget {
  Q_OBJECT
 public:
  VerdictView();

  /// `image` may be null. `classes` and `probabilities` go by output.
  void showVerdict(const QImage& image, const QString& caption, const QStringList& classes,
                   const QList<double>& probabilities);

 private:
  QLabel* image_;
  QLabel* verdict_;
  QLabel* caption_;
  TableModel* model_;
};

/// The image as VerdictView wants it; null if Qt cannot read it. Not for the GUI thread.
QImage readImage(const QString& path, double pixelRatio);

}  // namespace trainyard
