#include "ui/models/table_model.h"

#include <QSet>
#include <algorithm>

#include "ui/support/format.h"

namespace trainyard {
namespace {

QSet<QString> keysOf(const QList<Row>& rows) {
  QSet<QString> keys;
  for (const Row& row : rows) keys.insert(row.key);
  return keys;
}

}  // namespace

TableModel::TableModel(QList<Column> columns, QObject* parent, int tonedColumn)
    : QAbstractTableModel(parent), columns_(std::move(columns)), tonedColumn_(tonedColumn) {}

void TableModel::setRows(const QList<Row>& rows) {
  removeAllBut(keysOf(rows));
  const QSet<QString> present = keysOf(rows_);
  for (int i = 0; i < rows.size();) {
    const auto next =
        std::find_if(rows.begin() + i, rows.end(), [&](const Row& row) { return present.contains(row.key); });
    if (const int end = static_cast<int>(next - rows.begin()); end > i) {
      beginInsertRows({}, i, end - 1);
      for (; i < end; ++i) rows_.insert(i, rows[i]);
      endInsertRows();
      continue;
    }
    if (rows_[i].key != rows[i].key) moveUp(indexOf(rows[i].key).row(), i);
    if (rows_[i] != rows[i]) {
      rows_[i] = rows[i];
      emit dataChanged(index(i, 0), index(i, columnCount() - 1));
    }
    ++i;
  }
}

void TableModel::removeAllBut(const QSet<QString>& keys) {
  for (int last = rowCount() - 1; last >= 0; --last) {
    if (keys.contains(rows_[last].key)) continue;
    int first = last;
    while (first > 0 && !keys.contains(rows_[first - 1].key)) --first;
    beginRemoveRows({}, first, last);
    rows_.remove(first, last - first + 1);
    endRemoveRows();
    last = first;
  }
}

void TableModel::moveUp(int from, int to) {
  beginMoveRows({}, from, from, {}, to);
  rows_.move(from, to);
  endMoveRows();
}

void TableModel::setColumns(const QList<Column>& columns) {
  if (std::ranges::equal(columns, columns_, {}, &Column::title, &Column::title)) return;
  beginResetModel();
  columns_ = columns;
  rows_.clear();
  endResetModel();
}

void TableModel::setTitle(int column, const QString& title) {
  columns_[column].title = title;
  emit headerDataChanged(Qt::Horizontal, column, column);
}

QString TableModel::keyAt(const QModelIndex& index) const { return rows_.value(index.row()).key; }

QModelIndex TableModel::indexOf(const QString& key) const {
  return index(static_cast<int>(std::ranges::find(rows_, key, &Row::key) - rows_.begin()), 0);
}

int TableModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

int TableModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(columns_.size());
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Row& row = rows_[index.row()];

  switch (role) {
    case Qt::DisplayRole:
      return row.cells.value(index.column());
    case Qt::AccessibleTextRole:
      // A list view draws the entire row but gives only its first cell to a screen reader.
      return index.column() == 0 ? row.cells.join(", ") : row.cells.value(index.column());
    case Qt::ToolTipRole:
      return row.tip.isEmpty() ? QVariant() : plainToolTip(row.tip);
    case kIsNumericRole:
      return columns_[index.column()].numeric;
    case Qt::TextAlignmentRole:
      return headerData(index.column(), Qt::Horizontal, role);

    case Qt::CheckStateRole:
      return row.ticked && index.column() == 0 ? QVariant(*row.ticked ? Qt::Checked : Qt::Unchecked) : QVariant();
    case kToneRole:
      return row.tone && index.column() == tonedColumn_ ? QVariant(static_cast<int>(*row.tone)) : QVariant();
    default:
      return {};
  }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columns_.size()) return {};
  const Column& column = columns_[section];
  if (role == Qt::DisplayRole) return column.title;
  if (role == Qt::TextAlignmentRole)
    return (Qt::AlignVCenter | (column.numeric ? Qt::AlignRight : Qt::AlignLeft)).toInt();
  return {};
}

}  // namespace trainyard
