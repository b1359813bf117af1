#pragma once

#include <QAbstractTableModel>
#include <QStringList>
#include <optional>

#include "ui/theme/theme.h"

namespace trainyard {

struct Column {
  QString title;
  bool numeric = false;
};

struct Row {
  QString key;  ///< Unique, and the same for as long as the row stands for the same thing.
  QStringList cells;
  std::optional<Ink> ink;  ///< Marks the row.
  QString tip;
  int depth = 0;                ///< How far it hangs under the rows before it.
  std::optional<double> share;  ///< A fraction, for a bar.
  std::optional<bool> ticked;
  int colorSlot = -1;  ///< Of a run that the charts show.

  bool operator==(const Row&) const = default;
};

/// Rows of plain text, behind every list and table of the window.
class TableModel : public QAbstractTableModel {
  Q_OBJECT
 public:
  /// The row's mark as a colour, if it has one.
  static constexpr int kMarkRole = Qt::UserRole;

  /// A row's mark colours the text of `markedColumn`.
  explicit TableModel(QList<Column> columns, QObject* parent = nullptr, int markedColumn = -1);

  /// Inserts, moves and removes by key instead of resetting, so views keep their selection during a run.
  void setRows(const QList<Row>& rows);
  /// Drops the rows, unless the columns have these titles already.
  void setColumns(const QList<Column>& columns);
  void setTitle(int column, const QString& title);

  [[nodiscard]] Row rowAt(const QModelIndex& index) const { return rows_.value(index.row()); }
  [[nodiscard]] QString keyAt(const QModelIndex& index) const;
  [[nodiscard]] QModelIndex indexOf(const QString& key) const;

  [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
  [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
  [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
  [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  void removeAllBut(const QSet<QString>& keys);
  void moveUp(int from, int to);

  QList<Column> columns_;
  QList<Row> rows_;
  int markedColumn_;
};

}  // namespace trainyard
