#include "ui/editor/column_picker.h"

#include <QAction>
#include <QLineEdit>
#include <QMenu>
#include <QRegularExpression>

#include "ui/recipes/column_roles.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {

ColumnPicker::ColumnPicker(const QString& name, const QString& title, const QString& placeholder,
                           const DataTable* table, Kind kind)
    : table_(table), kind_(kind), field_(new QLineEdit) {
  setObjectName(name + "Picker");
  field_->setObjectName(name);
  field_->setToolTip(kind == Kind::kNames ? tr("Columns that are not trained on, separated by commas.")
                                          : tr("A column, or a text with {columns}. \\n starts a new line."));
  QAction* pick = command(this, name + "Columns", tr("Columns"), icon("down"));
  button_ = button(pick, "offer");
  setLayout(formRow(title, row({field_, button_}, {}, 4)));
  setTitle(title, placeholder);
  connect(pick, &QAction::triggered, this, &ColumnPicker::showMenu);
  connect(field_, &QLineEdit::textEdited, this, &ColumnPicker::edited);
}

void ColumnPicker::setTitle(const QString& title, const QString& placeholder) {
  findChild<QLabel*>()->setText(title);
  field_->setAccessibleName(title);
  field_->setPlaceholderText(placeholder);
  button_->setAccessibleName(tr("Columns for %1").arg(title));
}

QString ColumnPicker::value() const {
  QString text = field_->text();
  return table_->columns.contains(text) ? text : text.replace("\\n", "\n");
}

void ColumnPicker::setValue(const QString& value) {
  if (value != this->value()) field_->setText(QString(value).replace('\n', "\\n"));
}

QStringList ColumnPicker::picked() const {
  static const QRegularExpression comma(R"(,\s*)");
  return kind_ == Kind::kNames ? value().split(comma, Qt::SkipEmptyParts) : columnsIn(value(), *table_);
}

void ColumnPicker::showMenu() {
  constexpr int kMaxWidth = 320;
  QMenu* menu = popupMenu(this);
  for (const QString& column : table_->columns) {
    // An ampersand would mark a shortcut, and a tab would start a second column.
    QAction* action =
        menu->addAction(fontMetrics().elidedText(column.simplified(), Qt::ElideRight, kMaxWidth).replace('&', "&&"));
    action->setObjectName("column " + column);
    action->setToolTip(plainToolTip(cellText(table_->rows.front(), column).left(200)));
    action->setCheckable(true);
    action->setChecked(picked().contains(column));
    connect(action, &QAction::triggered, this, [this, column] { toggle(column); });
  }
  menu->popup(button_->mapToGlobal(button_->rect().bottomLeft()));
}

void ColumnPicker::toggle(const QString& column) {
  const QStringList before = picked();
  QStringList columns = table_->columns;
  columns.removeIf([&](const QString& each) { return before.contains(each) == (each == column); });
  if (kind_ == Kind::kNames) {
    setValue(columns.join(", "));
  } else {
    setValue(std::ranges::all_of(columns, canCombine) || columns.size() < 2 ? combineColumns(columns, *table_)
                                                                            : column);
  }
  emit edited();
}

}  // namespace trainyard
