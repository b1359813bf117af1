#include "ui/editor/recipe_document.h"

#include <QFileDialog>
#include <QMessageBox>
#include <QPushButton>

#include "base/error.h"
#include "recipe/yaml/edit.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/widgets/parts.h"

namespace trainyard {

RecipeDocument::RecipeDocument(QWidget* owner) : owner_(owner) {
  connect(&draft_, &RecipeDraft::changed, this, &RecipeDocument::changed);
}

void RecipeDocument::show(const RecipeFile& file) {
  file_ = file;
  launched_.clear();
  ++shown_;
  draft_.reset(file.yaml, file.base, file.defaultOutput);
}

bool RecipeDocument::hasUnsavedEdits() const {
  if (!isModified()) return false;
  if (draft_.hasRejectedText() || launched_.isEmpty() || draft_.yaml() != launched_) return true;
  // A run stores the settings but not the comments.
  try {
    return comments_in(launched_.toStdString()) != comments_in(file_.yaml.toStdString());
  } catch (const InputError&) {
    return true;
  }
}

void RecipeDocument::save(const Then& then) {
  if (!file_.isUserFile) {
    saveAs(then);
    return;
  }
  const auto compare = [this, then, file = file_, shown = shown_]() -> Continuation {
    const bool isSame = !QFileInfo::exists(file.path) || readRecipeFile(file.path).yaml == file.yaml;
    return [this, then, isSame, shown, path = file.path] {
      if (shown != shown_) return;
      if (isSame) {
        write(path, then);
        return;
      }
      confirm(owner_, tr("Replace %1?").arg(fileName(path)),
              tr("The file has changed on disk since it was opened. Use “Save as…” to keep both versions."),
              tr("Replace"), [this, path, then] { write(path, then); });
    };
  };
  inBackground(this, compare, [this](const UiError& error) { emit failed(error.text()); });
}

void RecipeDocument::saveAs(const Then& then) {
  auto* dialog =
      new QFileDialog(owner_, tr("Save the recipe as"), file_.isUserFile ? fromPath(file_.base) : QDir::currentPath(),
                      tr("Recipes (*.yaml *.yml)"));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setDefaultSuffix("yaml");
  dialog->selectFile(fromPath(draft_.recipe().output.filename()) + ".yaml");
  connect(dialog, &QFileDialog::fileSelected, this, [this, then](const QString& path) { write(path, then); });
  dialog->open();
}

void RecipeDocument::write(const QString& path, const Then& then) {
  RecipeFile edited = file_;
  edited.yaml = draft_.yaml();
  // Block edits: paths typed during the save would be relative to the old folder.
  if (path != file_.path) owner_->setEnabled(false);
  const auto work = [this, path, then, edited, shown = shown_]() -> Continuation {
    return [this, then, shown, written = writeRecipeFile(edited, path)] {
      owner_->setEnabled(true);
      if (shown != shown_) return;
      if (written.base == file_.base) {
        file_ = written;
        draft_.setDefaultOutput(written.defaultOutput);
      } else {
        show(written);
      }
      proposeFreeOutput();
      if (then) afterSaveOrDiscard(then);  // The user may have edited during the save.
    };
  };
  inBackground(this, work, [this, path](const UiError& error) {
    owner_->setEnabled(true);
    emit failed(tr("Cannot save %1. %2").arg(fileName(path), error.text()));
  });
}

void RecipeDocument::afterSaveOrDiscard(const Then& proceed) {
  if (!hasUnsavedEdits()) {
    proceed();
    return;
  }
  auto* question =
      new QMessageBox(QMessageBox::NoIcon, tr("Unsaved edits"), tr("The recipe has edits that are not saved."),
                      QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, owner_);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->layout()->setContentsMargins(8, 24, 24, 20);
  question->layout()->setSpacing(kMargin);
  question->button(QMessageBox::Save)->setEnabled(disabledReason().isEmpty());
  question->button(QMessageBox::Save)
      ->setToolTip(disabledReason().isEmpty() ? QString() : plainToolTip(disabledReason()));
  setRole(question->button(QMessageBox::Save), "primary");
  connect(
      question, &QDialog::finished, this,
      [this, proceed](int answer) {
        if (answer == QMessageBox::Save) save(proceed);
        if (answer == QMessageBox::Discard) proceed();
      },
      Qt::QueuedConnection);
  question->open();
}

void RecipeDocument::proposeFreeOutput() {
  const auto search = [this, wanted = draft_.wantedOutput(), base = file_.base]() -> Continuation {
    return [this, wanted, free = freeOutput(wanted, base)] {
      if (draft_.wantedOutput() == wanted) draft_.proposeOutput(free);
    };
  };
  inBackground(this, search, [this](const UiError& error) { emit failed(error.text()); });
}

}  // namespace trainyard
