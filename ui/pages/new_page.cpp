#include "ui/pages/new_page.h"

#include <QAction>
#include <QFileDialog>
#include <QStackedWidget>

#include "ui/editor/data_recipe.h"
#include "ui/editor/recipe_editor.h"
#include "ui/editor/start_view.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"

namespace trainyard {

NewPage::NewPage()
    : open_(command(this, "open", tr("Open…"), icon("open"), QKeySequence::Open)),
      toStart_(command(this, "allRecipes", tr("All recipes"), icon("left"))),
      toEditor_(command(this, "backToRecipe", tr("Back to your recipe"), icon("edit"))),
      views_(new QStackedWidget) {
  toEditor_->setEnabled(false);
  views_->addWidget(start_ = new StartView(open_, toEditor_));
  setLayout(column({views_}));

  connect(open_, &QAction::triggered, this, [this] {
    const QString near = editor_ == nullptr ? QString() : editor_->document()->file().path;
    const QString file = QFileDialog::getOpenFileName(this, tr("Open a recipe"), near, tr("Recipes (*.yaml *.yml)"));
    if (!file.isEmpty()) open(file);
  });
  connect(toStart_, &QAction::triggered, this, &NewPage::showStart);
  connect(toEditor_, &QAction::triggered, this, [this] { views_->setCurrentWidget(editor_); });
  connect(start_, &StartView::dataChosen, this, &NewPage::startFromData);
  connect(start_, &StartView::editRequested, this, &NewPage::open);
  connect(start_, &StartView::runChosen, this, &NewPage::openFromRun);
  connect(start_, &StartView::trainRequested, this, [this](const QString& file) {
    load(fileName(file), [file] { return readRecipeFile(file); }, [this] { editor_->start(); });
  });
}

void NewPage::makeEditor() {
  views_->addWidget(editor_ = new RecipeEditor(toStart_));
  toEditor_->setEnabled(true);
  connect(editor_, &RecipeEditor::started, this, &NewPage::started);
  connect(editor_, &RecipeEditor::queued, this, &NewPage::queued);
  connect(this, &NewPage::abandoned, editor_, &RecipeEditor::abandon);
}

void NewPage::loadShipped() { start_->reload(); }

void NewPage::showStart() {
  start_->reload();
  setFocus();  // Otherwise the focus would jump to an arbitrary button.
  views_->setCurrentWidget(start_);
}

void NewPage::open(const QString& file) {
  load(fileName(file), [file] { return readRecipeFile(file); });
}

void NewPage::openFromRun(const QString& run) {
  load(fileName(run), [run] { return recipeFromRun(run); });
}

void NewPage::startFromCheckpoint(const QString& run, std::int64_t step, const QString& data) {
  load(fileName(data.isEmpty() ? run : data), [run, step, data] {
    return data.isEmpty() ? recipeFromRun(run, step) : recipeForData(data, modelFromCheckpoint(run, step));
  });
}

void NewPage::startFromData(const QString& path) {
  load(fileName(path), [path] { return recipeForData(path); });
}

void NewPage::useDataFile(const QString& path) {
  if (editor_ != nullptr && views_->currentWidget() == editor_) {
    const RecipeFile& file = editor_->document()->file();
    const Recipe& recipe = editor_->document()->draft()->recipe();
    if (file.isUserFile || file.isFromRun || row_kind(recipe.task) == RowKind::kMedia) {
      editor_->useDataFile(QFileInfo(path).absoluteFilePath());
      return;
    }
    // Other data does not undo the choice of a checkpoint.
    if (editor_->document()->draft()->isSet("model.from")) {
      load(fileName(path), [path, model = recipe.model] { return recipeForData(path, model); });
      return;
    }
  }
  startFromData(path);
}

void NewPage::usePath(const QString& key, const QString& path) {
  withRecipe([this, key, file = QFileInfo(path).absoluteFilePath()] { editor_->usePath(key, file); });
}

void NewPage::withRecipe(const Then& then) {
  if (editor_ != nullptr) {
    views_->setCurrentWidget(editor_);
    then();
    return;
  }
  const auto read = [] {
    const QList<RecipeEntry> shipped = shippedRecipes();
    if (shipped.isEmpty())
      throw std::runtime_error(tr("No recipes are installed. Open one of your own.").toStdString());
    return readRecipeFile(shipped.first().path);
  };
  load(tr("a shipped recipe"), read, then);
}

void NewPage::load(const QString& name, const std::function<RecipeFile()>& read, const Then& then) {
  const auto showError = [this, name](const UiError& error) {
    Banner* banner = views_->currentWidget() == start_ ? start_->banner() : editor_->banner();
    banner->showFailure(tr("Cannot open %1. %2").arg(name, error.text()));
  };
  if (editor_ != nullptr && editor_->isLaunching()) {
    confirm(this, tr("Cancel the run that is starting?"), tr("%1 cannot be opened while a run is starting.").arg(name),
            tr("Cancel the run"), [this, name, read, then] {
              editor_->cancel();
              load(name, read, then);
            });
    return;
  }
  afterSaveOrDiscard([this, name, read, then, showError] {
    if (views_->currentWidget() == start_) start_->banner()->showProgress(tr("Opening %1…").arg(name));
    const auto work = [this, read, then, load = ++loads_]() -> Continuation {
      const RecipeFile file = read();
      const auto wanted = read_draft(file.yaml.toStdString(), file.defaultOutput).recipe.output;
      return [this, then, load, file, output = freeOutput(wanted, file.base)] {
        if (load != loads_) return;
        if (editor_ == nullptr) makeEditor();
        start_->banner()->hide();
        editor_->showFile(file, output);
        if (isVisible()) setFocus();
        views_->setCurrentWidget(editor_);
        if (then) then();
      };
    };
    inBackground(this, work, showError);
  });
}

bool NewPage::hasUnsavedEdits() const { return editor_ != nullptr && editor_->document()->hasUnsavedEdits(); }

void NewPage::afterSaveOrDiscard(const std::function<void()>& proceed) {
  if (!hasUnsavedEdits()) {
    proceed();
    return;
  }
  views_->setCurrentWidget(editor_);  // Show the recipe that the prompt asks about.
  editor_->document()->afterSaveOrDiscard(proceed);
}

}  // namespace trainyard
