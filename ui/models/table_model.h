#pragma once

#include <QAbstractTableModel>
#include <QStringList>
#include <optional>

#include "ui/support/tone.h"

namespace trainyard {

struct Column {
  QString title;
  bool numeric = false;
};

struct Row {
  QString key;  ///< Unique, and stable across updates.
  QStringList cells;
  std::optional<Tone> tone;  ///< Highlights the row.
  QString tip;
  int depth = 0;                   ///< The indentation level.
  std::optional<double> fraction;  ///< Drawn as a bar.
  std::optional<bool> ticked;
  int colorSlot = -1;  ///< The run's colour index, if the charts show it.

  bool operator==(const Row&) const = default;
};

/// Rows of plain text: the model behind every list and table in the window.
class TableModel : public QAbstractTableModel {
  Q_OBJECT
 public:
  /// The row's Tone as an int, in the toned column only.
  static constexpr int kToneRole = Qt::UserRole;
  static constexpr int kIsNumericRole = Qt::UserRole + 1;

  /// A row's tone colours its text in `tonedColumn`.
  explicit TableModel(QList<Column> columns, QObject* parent = nullptr, int tonedColumn = -1);

  /// Inserts, moves and removes by key instead of resetting, so views keep their selection during a run.
  void setRows(const QList<Row>& rows);
  /// Clears the rows, unless the column titles are unchanged.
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
  int tonedColumn_;
};

}  // namespace trainyard
