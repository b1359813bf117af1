#pragma once

#include <QFrame>

#include "ui/audit/findings_model.h"

class QLabel;
class QTableView;
class QToolButton;

namespace trainyard {

class TextPane;

/// The table of findings, with the selected one in full below it. A click on a box, or Space, ticks rows.
class FindingsTable : public QFrame {
  Q_OBJECT
 public:
  explicit FindingsTable(FindingsModel* model);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void setUpTable();
  void showCurrent();
  void showMedia(const QString& path);

  FindingsModel* model_;
  QTableView* table_;
  QLabel* reason_;
  QLabel* image_;
  QToolButton* play_;
  TextPane* input_;
  TextPane* answer_;
  TextPane* rejected_;
  TextPane* other_;
  QString mediaPath_;
};

}  // namespace trainyard
