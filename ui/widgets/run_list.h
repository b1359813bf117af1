#pragma once

#include <QFrame>

class QLabel;
class QLineEdit;
class QListView;

namespace trainyard {

class RunSelection;
class TableModel;

/// The known runs with their branches, to select one and tick others, above the machine's vitals.
class RunList : public QFrame {
  Q_OBJECT
 public:
  RunList(RunSelection* selection, QAction* open);

 signals:
  /// Empty when the pointer is on no run.
  void hovered(const QString& run);
  void menuRequested(QPoint onScreen);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void setUpList();
  void toggle(const QModelIndex& index);
  void refresh();

  RunSelection* selection_;
  TableModel* model_;
  QListView* list_;
  QLineEdit* filter_;
  QLabel* hint_;
  QAction* untick_;
  bool updating_ = false;
};

}  // namespace trainyard
