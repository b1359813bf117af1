#include "ui/widgets/parts.h"

#include <QAction>
#include <QComboBox>
#include <QDialog>
#include <QHeaderView>
#include <QMenu>
#include <QPainter>
#include <QPushButton>
#include <QScrollArea>
#include <QStyle>
#include <QStyledItemDelegate>
#include <QTableView>
#include <QWheelEvent>

#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/table_delegate.h"

namespace trainyard {
namespace {

template <typename Box>
Box* box(LayoutItems items, QMargins margins, int spacing) {
  auto* layout = new Box;
  layout->setContentsMargins(margins);
  layout->setSpacing(spacing);
  for (const auto& item : items) {
    if (QWidget* const* widget = std::get_if<QWidget*>(&item)) {
      layout->addWidget(*widget);
    } else if (QLayout* const* inner = std::get_if<QLayout*>(&item)) {
      layout->addLayout(*inner);
    } else {
      layout->addStretch(1);
    }
  }
  return layout;
}

class NoWheelComboBox : public QComboBox {
 protected:
  void wheelEvent(QWheelEvent* event) override { event->ignore(); }
};

}  // namespace

QHBoxLayout* row(LayoutItems items, QMargins margins, int spacing) { return box<QHBoxLayout>(items, margins, spacing); }

QVBoxLayout* column(LayoutItems items, QMargins margins, int spacing) {
  return box<QVBoxLayout>(items, margins, spacing);
}

void setStyleProperty(QWidget* widget, const char* name, const QVariant& value) {
  if (widget->property(name) == value) return;
  widget->setProperty(name, value);
  if (!widget->testAttribute(Qt::WA_WState_Polished)) return;
  widget->style()->unpolish(widget);
  widget->style()->polish(widget);
  widget->update();
}

QLabel* label(const QString& text, const char* role) {
  auto* label = new QLabel;
  label->setTextFormat(Qt::PlainText);
  label->setText(text);
  setRole(label, role);
  return label;
}

QLabel* paragraph(const QString& text, const char* role) {
  QLabel* paragraph = label(text, role);
  paragraph->setWordWrap(true);
  paragraph->setTextInteractionFlags(Qt::TextSelectableByMouse);
  paragraph->setMinimumWidth(1);  // A long path must not widen the window.
  return paragraph;
}

void setTruncatedText(QLabel* label, const QString& text, int maxLines, qsizetype maxChars) {
  const QString start = text.section('\n', 0, maxLines - 1).left(maxChars);
  label->setText(start == text ? text : start + "…");
  label->setToolTip(start == text ? QString() : plainToolTip(text));
}

ElidedLabel::ElidedLabel(const char* role) {
  setTextFormat(Qt::PlainText);
  setRole(this, role);
}

void ElidedLabel::paintEvent(QPaintEvent*) {
  QPainter painter(this);
  const bool fits = fontMetrics().horizontalAdvance(text()) <= width();
  painter.drawText(rect(), alignment().toInt(),
                   fits ? text() : fontMetrics().elidedText(text(), Qt::ElideMiddle, width()));
}

void paintProgressBar(QPainter& painter, const QRectF& bar, double fraction, ColorRole colorRole) {
  const double radius = bar.height() / 2;
  painter.save();
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(Qt::NoPen);
  painter.setBrush(color(ColorRole::kOutline, 0.6));
  painter.drawRoundedRect(bar, radius, radius);
  painter.setBrush(color(colorRole));
  if (fraction > 0)
    painter.drawRoundedRect(bar.adjusted(0, 0, -bar.width() * std::max(1 - fraction, 0.0), 0), radius, radius);
  painter.restore();
}

QToolButton* glyph(const QIcon& icon, int size) {
  auto* glyph = new QToolButton;
  setRole(glyph, "glyph");
  glyph->setIcon(icon);
  glyph->setIconSize({size, size});
  glyph->setFocusPolicy(Qt::NoFocus);
  glyph->setAttribute(Qt::WA_TransparentForMouseEvents);
  return glyph;
}

QWidget* emptyView(const QString& iconName, const QString& title, const QString& advice, QAction* next) {
  auto* layout = column({kStretch}, kPageMargins);
  layout->addWidget(glyph(icon(iconName, ColorRole::kFaint), 40), 0, Qt::AlignHCenter);
  layout->addWidget(label(title, "title"), 0, Qt::AlignHCenter);
  layout->addWidget(label(advice, "muted"), 0, Qt::AlignHCenter);
  if (next != nullptr) {
    layout->addSpacing(8);
    layout->addWidget(button(next, "primary"), 0, Qt::AlignHCenter);
  }
  layout->addStretch(1);
  return frame("", layout);
}

QFrame* frame(const char* role, QLayout* layout) {
  auto* frame = new QFrame;
  setRole(frame, role);
  if (layout != nullptr) frame->setLayout(layout);
  return frame;
}

QScrollArea* scrolled(QLayout* layout) {
  auto* area = new QScrollArea;
  area->setWidget(frame("scrolled", layout));
  area->setWidgetResizable(true);
  area->setFocusPolicy(Qt::NoFocus);
  area->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  area->viewport()->setAutoFillBackground(false);
  return area;
}

QLayout* formRow(const QString& name, QLayout* content) {
  QLabel* title = label(name);
  title->setWordWrap(true);
  title->setFixedWidth(140);

  title->setAlignment(Qt::AlignTop);
  auto* layout = row({column({title}, {0, 7, 0, 0}), content});
  layout->setStretch(1, 1);
  return layout;
}

QComboBox* comboBox() {
  auto* box = new NoWheelComboBox;
  box->setFocusPolicy(Qt::StrongFocus);
  box->setItemDelegate(new QStyledItemDelegate(box));  // The default delegate ignores the style sheet.
  return box;
}

QTableView* table(QAbstractItemModel* model, const QString& name) {
  auto* view = new QTableView;
  view->setObjectName(name);
  setRole(view, "plain");
  view->setModel(model);
  view->setItemDelegate(new TableDelegate(view));
  view->setShowGrid(false);
  view->setWordWrap(false);
  view->setTabKeyNavigation(false);
  view->setSelectionBehavior(QAbstractItemView::SelectRows);
  view->setSelectionMode(QAbstractItemView::SingleSelection);
  view->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
  view->verticalHeader()->hide();
  view->horizontalHeader()->setHighlightSections(false);
  view->horizontalHeader()->setSectionsClickable(false);
  return view;
}

QFrame* pageHeader(QLayout* title, QWidget* subtitle, QLayout* buttons) {
  auto* layout = row({column({kStretch, title, subtitle, kStretch}, {}, 2), buttons}, {20, 0, kMargin, 0}, kMargin);
  layout->setStretch(0, 1);
  QFrame* header = frame("header", layout);
  header->setFixedHeight(68);
  return header;
}

QAction* command(QWidget* owner, const QString& name, const QString& text, const QIcon& icon,
                 const QKeySequence& shortcut) {
  auto* action = new QAction(icon, text, owner);
  action->setObjectName(name);
  action->setIconText(text);
  action->setShortcut(shortcut);
  owner->addAction(action);
  setDisabledReason(action, {});
  return action;
}

void setDisabledReason(QAction* action, const QString& disabledReason) {
  action->setEnabled(disabledReason.isEmpty());
  const QString keys = action->shortcut().toString(QKeySequence::NativeText);
  action->setToolTip(disabledReason.isEmpty() ? joinWithDots({action->text(), keys}) : plainToolTip(disabledReason));
}

void setCommandText(QAction* action, const QString& text) {
  action->setText(text);
  action->setIconText(text);
}

QMenu* popupMenu(QWidget* parent) {
  auto* menu = new QMenu(parent);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  menu->setToolTipsVisible(true);
  return menu;
}

QToolButton* button(QAction* action, const char* role) {
  auto* button = new QToolButton;
  button->setDefaultAction(action);
  button->setToolButtonStyle(action->icon().isNull() ? Qt::ToolButtonTextOnly : Qt::ToolButtonTextBesideIcon);
  button->setIconSize({19, 16});
  setRole(button, role);
  return button;
}

QToolButton* iconButton(QAction* action) {
  QToolButton* result = button(action, "quiet");
  result->setToolButtonStyle(Qt::ToolButtonIconOnly);
  result->setIconSize({16, 16});
  result->setAccessibleName(action->text());
  return result;
}

void confirm(QWidget* parent, const QString& title, const QString& text, const QString& verb,
             const std::function<void()>& proceed) {
  constexpr int kWidth = 480;
  auto* dialog = new QDialog(parent);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle(title);
  auto* cancel = new QPushButton(QObject::tr("Cancel"));
  auto* accept = new QPushButton(verb);
  cancel->setObjectName("cancel");
  accept->setObjectName("accept");
  setRole(accept, "destructive");
  dialog->setLayout(column({paragraph(title, "title"), paragraph(text), row({kStretch, cancel, accept}, {0, 8, 0, 0})},
                           {24, 20, 24, 20}, kGap));
  cancel->setDefault(true);
  dialog->ensurePolished();
  dialog->setFixedSize(kWidth, dialog->heightForWidth(kWidth));
  QObject::connect(cancel, &QPushButton::clicked, dialog, &QDialog::reject);
  QObject::connect(accept, &QPushButton::clicked, dialog, &QDialog::accept);
  QObject::connect(dialog, &QDialog::accepted, parent, proceed);
  dialog->open();
}

}  // namespace trainyard
