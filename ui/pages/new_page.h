#pragma once

#include <QWidget>
#include <functional>

class QStackedWidget;

namespace trainyard {

class RecipeEditor;
class StartView;
struct RecipeFile;

/// The page that chooses, edits, and starts or queues a recipe. Only "Save" and "Save as" write the user's file, and
/// anything that would discard unsaved edits asks first.
class NewPage : public QWidget {
  Q_OBJECT
 public:
  NewPage();

  void open(const QString& file);
  /// A new recipe with the settings of this run.
  void openFromRun(const QString& run);
  /// A new recipe that starts from the checkpoint's weights: for the file `data`, or else with the run's settings.
  void startFromCheckpoint(const QString& run, std::int64_t step, const QString& data);
  /// "New from my data": an empty recipe for this file or folder.
  void startFromData(const QString& path);
  /// Replaces the data of the recipe in view if it is the user's own, or for images or speech. Else as startFromData().
  void useDataFile(const QString& path);
  /// Changes the open recipe. If none is open, it opens the first shipped recipe and changes that.
  void usePath(const QString& key, const QString& path);
  /// Loads the start page's lists.
  void loadShipped();
  /// Shows the start page. An open recipe stays open behind it.
  void showStart();

  [[nodiscard]] bool hasUnsavedEdits() const;
  /// Calls `proceed` after any unsaved edits are saved or discarded.
  void afterSaveOrDiscard(const std::function<void()>& proceed);

 signals:
  void started(const QString& run);
  void queued(const QString& run);
  /// Emitted by the owner when the window closes.
  void abandoned();

 private:
  using Then = std::function<void()>;

  /// Runs `read` in the background, and calls `then` once the recipe is shown.
  void load(const QString& name, const std::function<RecipeFile()>& read, const Then& then = {});
  void withRecipe(const Then& then);
  void makeEditor();

  QAction* open_;
  QAction* toStart_;
  QAction* toEditor_;
  QStackedWidget* views_;
  StartView* start_ = nullptr;
  RecipeEditor* editor_ = nullptr;  ///< Created on first use, for a faster startup.
  int loads_ = 0;
};

}  // namespace trainyard
