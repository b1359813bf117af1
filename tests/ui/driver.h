#pragma once

#include <QString>
#include <QWidget>
#include <functional>
#include <memory>

#include "ui/charts/drawing.h"

class QDialog;

namespace trainyard::testing {

/// Writes a recipe for a tiny model, with its data, into `folder`. Six steps make an epoch.
QString writeTinyRecipe(const QString& folder, int ranks);

/// With this flag, a recipe and a state folder, the tests' program starts an endless run from a window. It then kills
/// itself and its process group.
constexpr auto kStartAndDie = "--start-and-die";

/// Stops the runs that a test left going, and forgets all that the window remembers.
void forgetEverything();

/// The real window, used as a person would use it. Widgets go by their object names, and buttons by their actions'.
/// A function that cannot do its job fails the test and returns false.
class Driver {
 public:
  /// Opens a new window, and holds all its item models to Qt's rules.
  explicit Driver(const QString& path = {});

  [[nodiscard]] QWidget* window() const { return window_.get(); }

  template <typename Widget = QWidget>
  [[nodiscard]] Widget* find(const QString& name) const {
    return window_->findChild<Widget*>(name);
  }
  /// The dialog in view, if any.
  [[nodiscard]] QDialog* dialog() const;
  /// What a label, a line, a text view or a banner shows; empty while it is hidden.
  [[nodiscard]] QString text(const QString& name) const;
  [[nodiscard]] QString cell(const QString& view, int row, int column) const;
  [[nodiscard]] int rows(const QString& view) const;
  /// The tool tip of a disabled button; empty if it is enabled.
  [[nodiscard]] QString obstacle(const QString& name) const;

  /// What a chart last drew of one of its runs; nothing if it has no such run.
  [[nodiscard]] Drawing drawing(const QString& chart, int run = 0) const;
  /// Where the loss chart has marks of that kind.
  [[nodiscard]] QList<double> marks(Mark mark) const;

  void hoverChart(const QString& chart, double x);
  void clickChart(const QString& chart, double x);
  void openChartMenu(const QString& chart, double x);
  /// In the menu that is open.
  bool chooseFromMenu(const QString& name);
  /// In the file dialog that is open.
  void acceptFile(const QString& path);
  void clickTab(const QString& bar, const QString& title);
  void tickRow(const QString& view, int row);
  /// On the window, or on one of its fields.
  void drop(const QString& path, const QString& field = {});
  /// Waits for the button to be in view and enabled.
  bool click(const QString& name);
  void clickRow(const QString& view, int row);
  /// Replaces the text of the field in view.
  void type(const QString& name, const QString& text);
  /// Picks the entry of a combo box that begins with `start`.
  bool choose(const QString& name, const QString& start);

  /// Gives up early if a failure banner appears, unless that is what `condition` waits for.
  bool waitUntil(const std::function<bool()>& condition);
  bool waitForText(const QString& name, const QString& part);

  /// How long that may take.
  static inline int patienceMilliseconds = 120'000;

  /// Saves the window in both themes as NAME-light.png and NAME-dark.png, if $TRAINYARD_UI_KEEP names a folder.
  void photograph(const QString& name);

 private:
  [[nodiscard]] QWidget* inView(const QString& name) const;
  [[nodiscard]] QString failure() const;
  [[nodiscard]] std::pair<QWidget*, QPoint> pointIn(const QString& chart, double x) const;
  void checkModels() const;

  std::unique_ptr<QWidget> window_;
};

}  // namespace trainyard::testing

// Qt's own give up after five seconds, which a busy machine may need.
#define WAIT_VERIFY(condition) QTRY_VERIFY_WITH_TIMEOUT(condition, trainyard::testing::Driver::patienceMilliseconds)
#define WAIT_COMPARE(actual, expected) \
  QTRY_COMPARE_WITH_TIMEOUT(actual, expected, trainyard::testing::Driver::patienceMilliseconds)
