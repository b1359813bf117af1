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

// The small pieces that pages are made of. A `role` picks a rule of resources/themes/style.qss.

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

/// Labels show plain text, whatever it looks like.
QLabel* label(const QString& text, const char* role = "");
/// Wraps, and can be selected and copied.
QLabel* paragraph(const QString& text, const char* role = "");
/// Cuts `text` at these limits. The tool tip then has all of it.
void setBriefText(QLabel* label, const QString& text, int mostLines, qsizetype mostLetters);

/// One line that gives way where there is too little room.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(const char* role);
  [[nodiscard]] QSize minimumSizeHint() const override { return {0, QLabel::minimumSizeHint().height()}; }

 protected:
  void paintEvent(QPaintEvent* event) override;
};

/// A rounded bar, filled as far as `share`.
void paintShare(QPainter& painter, const QRectF& bar, double share, Ink ink = Ink::kAccent);

/// An icon on its own. Unlike a label's pixmap, it follows the theme and the screen's scale.
QToolButton* glyph(const QIcon& icon, int size);
/// What a page shows while it has nothing else: what is missing, and what to do next.
QWidget* emptyView(const QString& iconName, const QString& title, const QString& advice, QAction* next = nullptr);

QFrame* frame(const char* role, QLayout* layout = nullptr);
/// Scrolls up and down only.
QScrollArea* scrolled(QLayout* layout);
/// A name, and beside it what it names. The names of such rows line up.
QLayout* formRow(const QString& name, QLayout* content);
/// Leaves the wheel to the page that it is on.
QComboBox* comboBox();
QTableView* table(QAbstractItemModel* model, const QString& name);
/// The bar across the top of a page.
QFrame* pageHeader(QLayout* title, QWidget* subtitle, QLayout* buttons);

/// A command whose shortcut works while `owner` is in view.
QAction* command(QWidget* owner, const QString& name, const QString& text, const QIcon& icon = {},
                 const QKeySequence& shortcut = {});
/// Disables the action with `obstacle` as its tool tip, or enables it if that is empty.
void setAvailable(QAction* action, const QString& obstacle);
/// Renames a command, and its buttons with it.
void setCommandText(QAction* action, const QString& text);
/// Deletes itself once it has been shown and hidden.
QMenu* popupMenu(QWidget* parent);
QToolButton* button(QAction* action, const char* role = "");
QToolButton* iconButton(QAction* action);

/// Asks before something that cannot be undone. `verb` names the button, "accept", that calls `proceed`.
void confirm(QWidget* parent, const QString& title, const QString& text, const QString& verb,
             const std::function<void()>& proceed);

}  // namespace trainyard
