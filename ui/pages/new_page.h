#pragma once

#include <QWidget>
#include <functional>

class QStackedWidget;

namespace trainyard {

class RecipeEditor;
class StartView;
struct RecipeFile;

/// Chooses a recipe, edits it, and starts or queues what was edited. Only Save and Save as write a recipe of the
/// user's. Whatever would replace unsaved edits asks first.
class NewPage : public QWidget {
  Q_OBJECT
 public:
  NewPage();

  void open(const QString& file);
  /// A new recipe with the settings of this run.
  void openFromRun(const QString& run);
  /// These change the open recipe, or else the first of the shipped ones.
  void useDataFile(const QString& path);
  void usePath(const QString& key, const QString& path);
  /// Lists what there is to start from.
  void loadShipped();
  /// Shows that list. An open recipe stays as it is behind it.
  void showStart();

  [[nodiscard]] bool hasUnsavedEdits() const;
  /// Calls `proceed` once the edits, if there are any, are saved or given up.
  void afterSettlingEdits(const std::function<void()>& proceed);

 signals:
  void started(const QString& run);
  void queued(const QString& run);
  /// Emitted by the owner when the window closes.
  void abandoned();

 private:
  using Then = std::function<void()>;

  /// `read` runs in the background, and `then` once its recipe shows.
  void load(const QString& name, const std::function<RecipeFile()>& read, const Then& then = {});
  void withRecipe(const Then& then);
  void makeEditor();

  QAction* open_;
  QAction* toStart_;
  QAction* toEditor_;
  QStackedWidget* views_;
  StartView* start_ = nullptr;
  RecipeEditor* editor_ = nullptr;  ///< Made for the first recipe, so that the window is up sooner.
  int loads_ = 0;
};

}  // namespace trainyard
