#pragma once

#include <QStyledItemDelegate>

namespace trainyard {

/// Styles a TableModel's cells from the theme: a fixed-width font for numbers, and a colour for the row's tone.
class TableDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

 protected:
  void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override;
};

}  // namespace trainyard
