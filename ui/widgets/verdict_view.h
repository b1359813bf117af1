#pragma once

#include <QImage>
#include <QWidget>

class QLabel;

namespace trainyard {

class TableModel;

/// A picture beside the probability of each class, the likeliest first.
class VerdictView : public QWidget {
  Q_OBJECT
 public:
  VerdictView();

  /// `picture` may be null. `classes` and `probabilities` go by output.
  void showVerdict(const QImage& picture, const QString& caption, const QStringList& classes,
                   const QList<double>& probabilities);

 private:
  QLabel* picture_;
  QLabel* verdict_;
  QLabel* caption_;
  TableModel* model_;
};

/// The picture as VerdictView wants it; null if Qt cannot read it. Not for the GUI thread.
QImage readPicture(const QString& path, double pixelRatio);

}  // namespace trainyard
