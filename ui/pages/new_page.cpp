#include "ui/pages/new_page.h"

#include <QAction>
#include <QFileDialog>
#include <QMessageBox>
#include <QTemporaryDir>

#include "recipe/yaml.h"
#include "run/run_folder.h"
#include "ui/models/background.h"
#include "ui/models/recipe_files.h"
#include "ui/models/wording.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/plan_card.h"
#include "ui/widgets/recipe_form.h"
#include "ui/widgets/sidebar.h"
#include "ui/widgets/text_view.h"

namespace trainyard {

NewPage::NewPage()
    : open_(command(this, "open", tr("Open…"), icon("open"), QKeySequence::Open)),
      saveAs_(command(this, "saveAs", tr("Save as…"), icon("save"), QKeySequence::Save)),
      check_(command(this, "check", tr("Check"), icon("check"), QKeySequence("Ctrl+K"))),
      start_(command(this, "start", tr("Start"), icon("play", Ink::kOnAccent), QKeySequence("Ctrl+Return"))),
      cancel_(command(this, "cancel", tr("Cancel"))),
      recipes_(new Sidebar("recipes", tr("Recipes"), open_)),
      name_(new ElidedLabel("title")),
      about_(new ElidedLabel("muted")),
      banner_(new Banner("newBanner")),
      plan_(new PlanCard),
      yaml_(new TextView("yaml", TextView::Kind::kYaml)) {
  setLayout(column({makeHeader(), row({recipes_, makeEditor()}, {}, 0)}, {}, 0));
  connectCommands();
  draft_.reset({}, std::filesystem::current_path());
}

QWidget* NewPage::makeHeader() {
  name_->setObjectName("recipeName");

  return pageHeader(row({name_}), about_, row({button(saveAs_), button(check_), button(start_, "primary")}));
}

QWidget* NewPage::makeEditor() {
  auto* yaml = frame("card", column({row({label(tr("YAML"), "heading")}, {4, 0, 0, 0}), yaml_}, {kGap, 14, 6, 6}, 4));
  auto* side = column({plan_, yaml}, {}, kGap);
  side->setStretch(1, 1);
  auto* columns = row({new RecipeForm(&draft_), side}, {}, 6);
  columns->setStretch(0, 3);
  columns->setStretch(1, 2);
  auto* layout = column({banner_, columns}, kPageMargins, kGap);
  layout->setStretch(1, 1);
  return frame("", layout);
}

void NewPage::connectCommands() {
  connect(&draft_, &RecipeDraft::changed, this, &NewPage::refresh);
  connect(recipes_, &Sidebar::chosen, this, &NewPage::open);
  connect(open_, &QAction::triggered, this, [this] {
    const QString file = QFileDialog::getOpenFileName(this, tr("Open a recipe"), file_, tr("Recipes (*.yaml *.yml)"));
    if (!file.isEmpty()) open(file);
  });
  connect(saveAs_, &QAction::triggered, this, [this] { saveAs([] {}); });
  connect(check_, &QAction::triggered, this, &NewPage::check);
  connect(start_, &QAction::triggered, this, &NewPage::start);
  connect(cancel_, &QAction::triggered, this, [this] {
    if (invocation_) invocation_->cancel();
  });
}

void NewPage::loadShipped() {
  const auto list = [this]() -> Continuation {
    return [this, rows = shippedRecipes()] {
      recipes_->setRows(rows);
      if (wantedFile_.isEmpty() && !rows.isEmpty() && !draft_.isModified()) load(rows.first().key);
    };
  };
  inBackground(this, list, [this](const QString& message) { banner_->showFailure(message); });
}

void NewPage::open(const QString& file) {
  recipes_->setCurrent(file_);
  afterSettlingEdits([this, file] { load(file); });
}

void NewPage::load(const QString& file) {
  wantedFile_ = file;
  const auto read = [this, file]() -> Continuation {
    Recipe recipe = read_recipe(toPath(file));
    const auto output = std::exchange(recipe.output, free_run_path(recipe.output));
    return [this, file, recipe, output, path = std::filesystem::weakly_canonical(toPath(file)),
            title = recipeTitle(file)] {
      if (file != wantedFile_) return;
      file_ = fromPath(path);
      title_ = title;
      wantedOutput_ = output;
      proposedOutput_ = recipe.output;
      if (activity_.isEmpty()) banner_->hide();
      recipes_->setCurrent(file_);
      draft_.reset(recipe, path.parent_path());
    };
  };
  inBackground(this, read, [this, file](const QString& message) {
    banner_->showFailure(tr("Cannot open %1. %2").arg(nameOf(file), message));
  });
}

void NewPage::afterSettlingEdits(const std::function<void()>& proceed) {
  if (!draft_.isModified()) {
    proceed();
    return;
  }
  auto* question =
      new QMessageBox(QMessageBox::NoIcon, tr("Unsaved edits"), tr("The recipe has edits that are not saved."),
                      QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, this);
  question->setAttribute(Qt::WA_DeleteOnClose);
  question->layout()->setContentsMargins(8, 24, 24, 20);
  question->layout()->setSpacing(kMargin);
  question->button(QMessageBox::Save)->setEnabled(saveAs_->isEnabled());
  question->button(QMessageBox::Save)->setToolTip(saveAs_->toolTip());
  setRole(question->button(QMessageBox::Save), "primary");
  connect(
      question, &QDialog::finished, this,
      [this, proceed](int answer) {
        if (answer == QMessageBox::Save) saveAs(proceed);
        if (answer == QMessageBox::Discard) proceed();
      },
      Qt::QueuedConnection);
  question->open();
}

void NewPage::saveAs(const std::function<void()>& then) {
  auto* dialog = new QFileDialog(this, tr("Save the recipe as"), QDir::currentPath(), tr("Recipes (*.yaml *.yml)"));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setDefaultSuffix("yaml");
  dialog->selectFile(fromPath(draft_.recipe().output.filename()) + ".yaml");
  connect(dialog, &QFileDialog::fileSelected, this, [this, then](const QString& file) {
    const auto write = [this, file, then, recipe = draft_.recipe(), title = title_,
                        revision = draft_.revision()]() -> Continuation {
      writeRecipe(file, recipe, title);
      return [this, file, then, revision] {
        file_ = file;
        recipes_->setCurrent(file_);
        draft_.markKept(revision);
        then();
      };
    };
    inBackground(this, write, [this](const QString& message) { banner_->showFailure(message); });
  });
  dialog->open();
}

void NewPage::check() {
  invoke("check", "--json", tr("Checking the recipe…"), [this, revision = draft_.revision()](const QString& report) {
    plannedRevision_ = revision;
    plan_->showPlan(report);
    refresh();
  });
}

void NewPage::start() {
  invoke("train", "--detach", tr("Starting the run…"), [this, revision = draft_.revision()](const QString& run) {
    draft_.markKept(revision);  // The run folder has the recipe now.
    proposeFreeOutput();
    emit started(run);
  });
}

void NewPage::invoke(const QString& verb, const QString& flag, const QString& activity, const Done& done) {
  setBusy(activity);
  const auto prepare = [this, verb, flag, done, recipe = draft_.recipe()]() -> Continuation {
    if (const auto free = free_run_path(recipe.output); free != run_path(recipe.output)) {
      return [this, taken = recipe.output] {
        setBusy({});
        proposeFreeOutput();
        banner_->showNote(tr("%1 is taken, so the form now has the next free name.").arg(fromPath(taken)));
      };
    }
    const auto folder = std::make_shared<QTemporaryDir>();
    if (!folder->isValid()) throw std::runtime_error(folder->errorString().toStdString());
    writeRecipe(folder->filePath("recipe.yaml"), recipe);
    return [this, verb, flag, done, folder] {
      invocation_ = Invocation::start({verb, folder->filePath("recipe.yaml"), flag});
      connect(invocation_, &QObject::destroyed, invocation_, [folder] { folder->remove(); });
      // Nobody is left to read a check's result, while a start still has its purpose.
      if (verb == "check") connect(this, &NewPage::abandoned, invocation_, &Invocation::cancel);
      follow(invocation_, done);
    };
  };
  inBackground(this, prepare, [this](const QString& message) { refuse(Refusal::from(message)); });
}

void NewPage::follow(Invocation* invocation, const Done& done) {
  connect(invocation, &Invocation::progressed, this,
          [this](const QString& line, int percent) { banner_->showProgress(line, percent, cancel_); });
  connect(invocation, &Invocation::failed, this, &NewPage::refuse);
  connect(invocation, &Invocation::cancelled, this, [this] { setBusy({}); });
  connect(invocation, &Invocation::succeeded, this, [this, done](const QString& output) {
    setBusy({});
    done(output);
  });
}

void NewPage::proposeFreeOutput() {
  const std::filesystem::path output = draft_.recipe().output;
  if (output != proposedOutput_) wantedOutput_ = output;
  const auto search = [this, output, wanted = wantedOutput_]() -> Continuation {
    return [this, output, free = free_run_path(wanted)] {
      if (draft_.recipe().output != output) return;
      proposedOutput_ = free;
      draft_.proposeOutput(free);
    };
  };
  inBackground(this, search, [this](const QString& message) { banner_->showFailure(message); });
}

void NewPage::setBusy(const QString& activity) {
  activity_ = activity;
  if (activity.isEmpty()) {
    banner_->hide();
  } else {
    banner_->showProgress(activity, -1, cancel_);
  }
  refresh();
}

void NewPage::refuse(const Refusal& refusal) {
  setBusy({});
  if (!draft_.blame(refusal)) banner_->showFailure(refusal.text());
}

void NewPage::refresh() {
  name_->setText(file_.isEmpty() ? tr("New recipe") : dotted({nameOf(file_), draft_.isModified() ? tr("edited") : ""}));
  about_->setText(title_.isEmpty() ? file_ : title_);
  yaml_->showText(QString::fromStdString(recipe_to_yaml(draft_.recipe())));
  if (plannedRevision_ != draft_.revision()) plan_->clear();

  const QString obstacle = draft_.obstacle();
  setAvailable(saveAs_, obstacle);
  for (QAction* action : {check_, start_}) setAvailable(action, activity_.isEmpty() ? obstacle : activity_);
}

}  // namespace trainyard
