#pragma once

#include <QObject>
#include <functional>

#include "ui/models/recipe_draft.h"
#include "ui/models/recipe_files.h"

namespace trainyard {

/// A draft and its file: saves the one into the other, and knows what would be lost.
class RecipeDocument : public QObject {
  Q_OBJECT
 public:
  using Then = std::function<void()>;

  /// Its dialogs appear over `owner`.
  explicit RecipeDocument(QWidget* owner);

  void show(const RecipeFile& file);
  /// These call `then`, if there is one, once the file is written.
  void save(const Then& then = {});
  void saveAs(const Then& then = {});
  /// Calls `proceed` once the edits, if there are any, are saved or given up.
  void afterSettlingEdits(const Then& proceed);
  /// A run folder now has the settings of `yaml`.
  void markLaunched(const QString& yaml) { launched_ = yaml; }
  /// Lets the draft propose a free run folder if the one that it names is taken.
  void proposeFreeOutput();

  [[nodiscard]] RecipeDraft* draft() { return &draft_; }
  /// As it was opened or last saved.
  [[nodiscard]] const RecipeFile& file() const { return file_; }
  [[nodiscard]] QString name() const { return file_.isFromRun ? tr("New recipe") : file_.path.section('/', -1); }
  [[nodiscard]] bool isModified() const { return draft_.yaml() != file_.yaml || draft_.hasRefusedText(); }
  [[nodiscard]] bool hasUnsavedEdits() const;
  /// Why it cannot be saved; empty if it can. A recipe that is not finished can.
  [[nodiscard]] QString obstacle() const { return draft_.hasRefusedText() ? draft_.obstacle() : QString(); }

 signals:
  void changed();
  void failed(const QString& message);

 private:
  void write(const QString& path, const Then& then);

  QWidget* owner_;
  RecipeDraft draft_;
  RecipeFile file_;
  QString launched_;
  int shown_ = 0;  ///< Counts files, to tell whether another was opened during a save.
};

}  // namespace trainyard
