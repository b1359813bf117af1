#include "ui/widgets/table_delegate.h"

#include "ui/models/table_model.h"
#include "ui/theme/theme.h"

namespace trainyard {

void TableDelegate::initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const {
  QStyledItemDelegate::initStyleOption(option, index);
  if (index.data(TableModel::kIsNumericRole).toBool()) {
    option->font = codeFont().resolve(option->font);
    option->fontMetrics = QFontMetrics(option->font);
  }
  if (const QVariant tone = index.data(TableModel::kToneRole); tone.isValid()) {
    option->palette.setBrush(QPalette::Text, toneColor(static_cast<Tone>(tone.toInt())));
  }
}

}  // namespace trainyard
