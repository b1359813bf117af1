#include "ui/widgets/sidebar.h"

#include <QListView>
#include <QPainter>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>

#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kWidth = 236;
constexpr int kPadding = 10;
constexpr int kNameHeight = 19;
constexpr int kDotRoom = 16;
/// What is left for text beside the margins, the padding and a scroll bar.
constexpr int kTextWidth = kWidth - 48;

QString about(const QModelIndex& index) { return index.siblingAtColumn(1).data().toString(); }

class EntryDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem&, const QModelIndex& index) const override {
    const QFontMetrics metrics(textFont(12));
    const int height = isMarked(index)
                           ? metrics.height()
                           : metrics.boundingRect(0, 0, kTextWidth, 0, Qt::TextWordWrap, about(index)).height();
    return {kTextWidth, kNameHeight + height + 2 * kPadding};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(Qt::NoPen);
    if (option.state.testAnyFlags(QStyle::State_Selected | QStyle::State_MouseOver)) {
      painter->setBrush(color(option.state.testFlag(QStyle::State_Selected) ? Ink::kAccentWash : Ink::kHover));
      painter->drawRoundedRect(option.rect.adjusted(0, 1, 0, -1), 8, 8);
    }
    QRect text = option.rect.adjusted(kPadding, kPadding - 1, -kPadding, 0);
    if (isMarked(index)) {
      painter->setBrush(index.data(TableModel::kMarkRole).value<QColor>());
      painter->drawEllipse(QPointF(text.left() + 4, text.top() + 8.5), 4, 4);
      text.adjust(kDotRoom, 0, 0, 0);
    }
    painter->setFont(textFont(13, QFont::Medium));
    painter->setPen(color(Ink::kText));
    painter->drawText(text, painter->fontMetrics().elidedText(index.data().toString(), Qt::ElideMiddle, text.width()));

    text.adjust(0, kNameHeight, 0, 0);
    painter->setFont(textFont(12));
    painter->setPen(color(Ink::kMuted));
    if (isMarked(index)) {
      painter->drawText(text, painter->fontMetrics().elidedText(about(index), Qt::ElideRight, text.width()));
    } else {
      painter->drawText(text.x(), text.y(), kTextWidth, text.height(), Qt::TextWordWrap, about(index));
    }
    painter->restore();
  }

 private:
  /// Such a row's text keeps changing, so it stays on one line.
  static bool isMarked(const QModelIndex& index) { return index.data(TableModel::kMarkRole).isValid(); }
};

}  // namespace

Sidebar::Sidebar(const QString& name, const QString& title, QAction* open)
    : model_(new TableModel({Column{}, Column{}}, this)), list_(new QListView) {
  setRole(this, "sidebar");
  setFixedWidth(kWidth);
  setRole(list_, "plain");
  list_->setObjectName(name);
  list_->setAccessibleName(title);
  list_->setModel(model_);
  list_->setItemDelegate(new EntryDelegate(list_));
  list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  list_->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
  list_->viewport()->setAttribute(Qt::WA_Hover);
  setLayout(column({row({label(title, "heading"), kStretch, button(open, "quiet")}, {kPadding, 0, 0, 0}), list_},
                   {10, kGap, 10, 8}));

  connect(list_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& now) {
    if (!updating_ && !now.isEmpty()) emit chosen(model_->keyAt(now.first().topLeft()));
  });
}

void Sidebar::setRows(const QList<Row>& rows) {
  const QScopedValueRollback guard(updating_, true);
  model_->setRows(rows);
  setCurrent(current_);
}

void Sidebar::setCurrent(const QString& key) {
  const QScopedValueRollback guard(updating_, true);
  current_ = key;
  const QModelIndex index = model_->indexOf(key);
  if (!list_->selectionModel()->isSelected(index)) {
    list_->selectionModel()->setCurrentIndex(index, QItemSelectionModel::ClearAndSelect);
  }
}

}  // namespace trainyard
