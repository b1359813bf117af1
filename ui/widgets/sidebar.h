#pragma once

#include <QFrame>

#include "ui/models/table_model.h"

class QListView;

namespace trainyard {

/// A list to choose one thing from. A row's cells are its name and a line about it; its mark is a dot.
class Sidebar : public QFrame {
  Q_OBJECT
 public:
  Sidebar(const QString& name, const QString& title, QAction* open);

  void setRows(const QList<Row>& rows);
  /// Highlights the row with this key, now or once there is one. Does not emit chosen().
  void setCurrent(const QString& key);

 signals:
  void chosen(const QString& key);

 private:
  TableModel* model_;
  QListView* list_;
  QString current_;
  bool updating_ = false;
};

}  // namespace trainyard
