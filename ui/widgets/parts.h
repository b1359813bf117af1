#pragma once

#include <QBoxLayout>
#include <QLabel>
#include <QToolButton>
#include <functional>
#include <variant>

#include "ui/theme/theme.h"

class QAbstractItemModel;
class QComboBox;
class QMenu;
class QScrollArea;
class QTableView;

// Helpers that build layouts, labels, buttons and actions. A `role` selects a rule in resources/themes/style.qss.

namespace trainyard {

constexpr int kGap = 12;
constexpr int kMargin = 16;
constexpr QMargins kPageMargins(kMargin, kMargin, kMargin, kMargin);

struct Stretch {};
constexpr Stretch kStretch;
using LayoutItems = std::initializer_list<std::variant<QWidget*, QLayout*, Stretch>>;

QHBoxLayout* row(LayoutItems items, QMargins margins = {}, int spacing = 8);
QVBoxLayout* column(LayoutItems items, QMargins margins = {}, int spacing = 8);

/// Sets a property that the style sheet selects by, and restyles the widget if that changed it.
void setStyleProperty(QWidget* widget, const char* name, const QVariant& value);
inline void setRole(QWidget* widget, const char* role) { setStyleProperty(widget, "role", QString(role)); }

/// Returns a label that never interprets its text as HTML.
QLabel* label(const QString& text, const char* role = "");
/// Returns a label that wraps and is selectable.
QLabel* paragraph(const QString& text, const char* role = "");
/// Truncates `text` to these limits, and puts the full text in the tooltip.
void setTruncatedText(QLabel* label, const QString& text, int maxLines, qsizetype maxChars);

/// A one-line label that elides its text when it is too narrow.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(const char* role);
  [[nodiscard]] QSize minimumSizeHint() const override { return {0, QLabel::minimumSizeHint().height()}; }

 protected:
  void paintEvent(QPaintEvent* event) override;
};

/// Paints a rounded bar, filled to `fraction`.
void paintProgressBar(QPainter& painter, const QRectF& bar, double fraction, ColorRole colorRole = ColorRole::kAccent);

/// An icon on its own. Unlike a label's pixmap, it follows the theme and the screen's scale.
QToolButton* glyph(const QIcon& icon, int size);
/// A page's empty state: what is missing, and what to do next.
QWidget* emptyView(const QString& iconName, const QString& title, const QString& advice, QAction* next = nullptr);

QFrame* frame(const char* role, QLayout* layout = nullptr);
/// Wraps `layout` in a vertical scroll area.
QScrollArea* scrolled(QLayout* layout);
/// A form row with a fixed-width label.
QLayout* formRow(const QString& name, QLayout* content);
/// Returns a combo box that ignores the mouse wheel, so that the page scrolls instead.
QComboBox* comboBox();
QTableView* table(QAbstractItemModel* model, const QString& name);
/// The bar across the top of a page.
QFrame* pageHeader(QLayout* title, QWidget* subtitle, QLayout* buttons);

/// Creates an action whose shortcut works while `owner` is visible.
QAction* command(QWidget* owner, const QString& name, const QString& text, const QIcon& icon = {},
                 const QKeySequence& shortcut = {});
/// Disables the action with `disabledReason` as its tooltip, or enables it if the reason is empty.
void setDisabledReason(QAction* action, const QString& disabledReason);
/// Sets the text of an action and its buttons.
void setCommandText(QAction* action, const QString& text);
/// Returns a menu that deletes itself when closed.
QMenu* popupMenu(QWidget* parent);
QToolButton* button(QAction* action, const char* role = "");
QToolButton* iconButton(QAction* action);

/// Asks for confirmation. `verb` is the text of the button that calls `proceed`.
void confirm(QWidget* parent, const QString& title, const QString& text, const QString& verb,
             const std::function<void()>& proceed);

}  // namespace trainyard
