#include "ui/editor/recipe_editor.h"

#include <QAction>
#include <QApplication>
#include <QJsonArray>
#include <QKeyEvent>
#include <QLineEdit>
#include <QStackedWidget>
#include <QTabBar>

#include <QScrollArea>
#include <QScrollBar>
#include "base/error.h"
#include "ui/editor/column_picker.h"
#include "ui/editor/data_tab.h"
#include "ui/editor/model_panel.h"
#include "ui/editor/plan_panel.h"
#include "ui/editor/recipe_form.h"
#include "ui/editor/setup_tab.h"
#include "ui/editor/yaml_pane.h"
#include "ui/recipes/replace_data.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

constexpr int kSetupTab = 0;
constexpr int kFormTab = 1;
constexpr int kDataTab = 2;

}  // namespace

RecipeEditor::RecipeEditor(QAction* back)
    : document_(this),
      plan_(&document_),
      call_(&document_),
      undo_(command(this, "undo", tr("Undo"), icon("undo"), QKeySequence::Undo)),
      redo_(command(this, "redo", tr("Redo"), icon("redo"), QKeySequence("Ctrl+Shift+Z"))),
      save_(command(this, "saveRecipe", tr("Save"), icon("save"), QKeySequence::Save)),
      saveAs_(command(this, "saveAs", tr("Save as…"), {}, QKeySequence("Ctrl+Shift+S"))),
      check_(command(this, "check", tr("Check"), icon("check"), QKeySequence("Ctrl+K"))),
      queue_(command(this, "enqueue", tr("Queue"), icon("clock"), QKeySequence("Ctrl+Shift+Return"))),
      start_(command(this, "start", tr("Start"), icon("play", ColorRole::kOnAccent), QKeySequence("Ctrl+Return"))),
      fit_(command(this, "fit", tr("Make it fit"))),
      undoFit_(command(this, "undoFit", tr("Undo"))),
      cancel_(command(this, "cancel", tr("Cancel"))),
      name_(new ElidedLabel("title")),
      about_(new ElidedLabel("muted")),
      banner_(new Banner("newBanner")),
      tabs_(new QTabBar),
      views_(new QStackedWidget),
      form_(new RecipeForm(document_.draft())),
      yaml_(new YamlPane(document_.draft())),
      planPanel_(new PlanPanel(&plan_, fit_)) {
  setLayout(column({makeHeader(back), makeBody()}, {}, 0));
  connectCommands();
}

QWidget* RecipeEditor::makeHeader(QAction* back) {
  name_->setObjectName("recipeName");
  QFrame* header = pageHeader(row({name_}), about_,
                              row({iconButton(undo_), iconButton(redo_), button(save_), button(saveAs_, "textOnly"),
                                   button(check_), button(queue_), button(start_, "primary")}));
  auto* layout = qobject_cast<QBoxLayout*>(header->layout());
  layout->insertWidget(0, iconButton(back));
  layout->setContentsMargins(kGap, 0, kMargin, 0);
  layout->setSpacing(8);
  return header;
}

QWidget* RecipeEditor::makeBody() {
  tabs_->setObjectName("recipeTabs");
  tabs_->setAccessibleName(tr("Settings or data"));
  tabs_->setDrawBase(false);
  tabs_->setUsesScrollButtons(false);
  for (const QString& title : {tr("Setup"), tr("Settings"), tr("Data")}) tabs_->addTab(title);
  tabs_->setCurrentIndex(kFormTab);
  views_->addWidget(form_);
  auto* left = column({row({tabs_, kStretch, form_->tools()}, {4, 0, 0, 0}), views_}, {}, 10);
  auto* right = column({planPanel_, yaml_}, {}, kGap);
  right->setStretch(1, 1);
  side_ = scrolled(right);
  // The two columns keep their proportions regardless of content.
  auto* columns = row({frame("", left), side_}, {}, kGap);
  for (const int half : {0, 1}) {
    columns->itemAt(half)->widget()->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    columns->setStretch(half, half == 0 ? 11 : 10);
  }
  auto* layout = column({banner_, columns}, kPageMargins, kGap);
  layout->setStretch(1, 1);
  return frame("", layout);
}

void RecipeEditor::connectCommands() {
  RecipeDraft* draft = document_.draft();
  connect(&document_, &RecipeDocument::changed, this, &RecipeEditor::refresh);
  connect(&document_, &RecipeDocument::failed, this, [this](const QString& why) { banner_->showFailure(why); });
  connect(&plan_, &LivePlan::changed, this, &RecipeEditor::showErrorOnce, Qt::QueuedConnection);
  connect(draft, &RecipeDraft::adjusted, this, [this](const QString& note) {
    notedYaml_ = document_.draft()->yaml();
    banner_->showNote(note);
  });
  banner_->installEventFilter(this);
  connect(tabs_, &QTabBar::currentChanged, this, &RecipeEditor::showTab);
  connect(undo_, &QAction::triggered, draft, &RecipeDraft::undo);
  connect(undoFit_, &QAction::triggered, draft, &RecipeDraft::undo);
  connect(redo_, &QAction::triggered, draft, &RecipeDraft::redo);
  connect(save_, &QAction::triggered, this, [this] { document_.save(); });
  connect(saveAs_, &QAction::triggered, this, [this] { document_.saveAs(); });
  connect(check_, &QAction::triggered, this, &RecipeEditor::check);
  connect(queue_, &QAction::triggered, this, [this] { launch(true); });
  connect(start_, &QAction::triggered, this, &RecipeEditor::start);
  connect(fit_, &QAction::triggered, this, &RecipeEditor::makeItFit);
  connect(cancel_, &QAction::triggered, this, &RecipeEditor::cancel);
  connect(&call_, &RecipeCall::progressed, this,
          [this](const QString& line, int percent) { banner_->showProgress(line, percent, cancel_); });
  connect(&call_, &RecipeCall::failed, this, &RecipeEditor::showError);
  connect(&call_, &RecipeCall::succeeded, this, [this](const QString& output) {
    setBusy({});
    if (const Done done = std::exchange(done_, {})) done(output);
  });
  connect(qApp, &QApplication::focusChanged, yaml_, [this](QWidget*, QWidget* now) {
    if (now == nullptr || !isAncestorOf(now) || now->window() != window()) return;
    const SettingField* field = SettingField::around(now);
    const bool isPicker = qobject_cast<ColumnPicker*>(now->parentWidget()) != nullptr;
    yaml_->pointAt(field != nullptr ? field->editor()->objectName() : QString());
    if (field != nullptr || isPicker || yaml_->isAncestorOf(now)) now->installEventFilter(this);
  });
}

bool RecipeEditor::eventFilter(QObject* watched, QEvent* event) {
  if (qobject_cast<Banner*>(watched) != nullptr) {
    if (event->type() == QEvent::Show || event->type() == QEvent::Hide ||
        event->type() == QEvent::DynamicPropertyChange) {
      QMetaObject::invokeMethod(this, &RecipeEditor::showErrorOnce, Qt::QueuedConnection);
    }
    return false;
  }
  // Send Undo and Redo to the draft. A text field would otherwise use its own history.
  if (event->type() != QEvent::ShortcutOverride && event->type() != QEvent::KeyPress) return false;
  const auto* key = dynamic_cast<QKeyEvent*>(event);
  const bool undoes = key->matches(QKeySequence::Undo);
  if (!undoes && !key->matches(QKeySequence::Redo)) return QWidget::eventFilter(watched, event);
  if (event->type() == QEvent::KeyPress) (undoes ? undo_ : redo_)->trigger();
  event->accept();
  return true;
}

void RecipeEditor::showEvent(QShowEvent*) { plan_.setActive(activity_.isEmpty()); }

void RecipeEditor::hideEvent(QHideEvent*) { plan_.setActive(false); }

void RecipeEditor::abandon() {
  plan_.setActive(false);
  call_.abandon();
}

void RecipeEditor::showTab(int index) {
  if (index == kSetupTab && setup_ == nullptr) makeSetup();
  if (index == kDataTab && data_ == nullptr) {
    views_->addWidget(data_ = new DataTab(&document_));
    data_->banner()->installEventFilter(this);
  }
  views_->setCurrentWidget(std::array<QWidget*, 3>{setup_, form_, data_}.at(index));
  form_->tools()->setVisible(index == kFormTab);
  yaml_->setVisible(index != kSetupTab);
  if (models_ != nullptr) models_->setVisible(index == kSetupTab);
  showErrorOnce();
}

void RecipeEditor::makeSetup() {
  views_->addWidget(setup_ = new SetupTab(&document_, &plan_));
  models_ = new ModelPanel(document_.draft());
  qobject_cast<QBoxLayout*>(side_->widget()->layout())->insertWidget(0, models_, 1);
  connect(setup_, &SetupTab::tableChanged, models_, [this] { models_->setData(&setup_->dataTable()); });
  for (Banner* banner : setup_->findChildren<Banner*>()) banner->installEventFilter(this);
}

/// The plan, the preview and a start all meet the same mistake. It is shown in the first place in view of these: the
/// top banner, the tab's banner, the setting's field, the plan.
void RecipeEditor::showErrorOnce() {
  const auto showsFailure = [](const Banner* banner) {
    return banner->isVisible() && banner->property("role") == "failure";
  };
  bool isShown = showsFailure(banner_);
  for (Banner* banner : views_->findChildren<Banner*>()) {
    if (isShown && showsFailure(banner)) banner->hide();
    isShown = isShown || showsFailure(banner);
  }
  const QString key = plan_.error().key;
  for (const SettingField* field : findChildren<SettingField*>()) {
    isShown = isShown ||
              (field->isVisible() && field->editor()->objectName() == key && !document_.draft()->error(key).isEmpty());
  }
  planPanel_->setErrorShownElsewhere(isShown);
}

void RecipeEditor::showFile(const RecipeFile& file, const std::filesystem::path& freeOutput) {
  call_.abandon();
  if (!call_.isBusy()) setBusy({});
  tabs_->setCurrentIndex(kFormTab);
  document_.show(file);
  document_.draft()->proposeOutput(freeOutput);
  plan_.forget();
  form_->reset();
  yaml_->reset();
  side_->verticalScrollBar()->setValue(0);
  if (setup_ != nullptr) setup_->reset();
  tabs_->setTabVisible(kSetupTab, file.isFromData);
  tabs_->setCurrentIndex(file.isFromData ? kSetupTab : kFormTab);
}

void RecipeEditor::useDataFile(const QString& path) {
  RecipeDraft* draft = document_.draft();
  try {
    draft->editYaml(withReplacedData(document_.file(), draft->yaml(), path), std::nullopt);
  } catch (const InputError& error) {
    banner_->showFailure(QString::fromUtf8(error.what()));
    return;
  }
  if (tabs_->currentIndex() != kSetupTab) tabs_->setCurrentIndex(kDataTab);
}

void RecipeEditor::usePath(const QString& key, const QString& path) {
  document_.draft()->edit(key, path);
  if (key == "model.source" && tabs_->currentIndex() == kSetupTab) return;
  tabs_->setCurrentIndex(kFormTab);
  form_->reveal(key);
}

void RecipeEditor::cancel() {
  call_.cancel();
  setBusy({});
}

void RecipeEditor::check() {
  const auto planned = [this, signature = plan_.signature()](const QString& report) {
    plan_.accept(report, signature);
    // Show the plan first, so that it is visible even if the weights then fail the check.
    if (!plan_.isCurrent() || !plan_.report()["fits"].toBool()) return;
    invoke({.command = {"check"}}, tr("Checking the weights…"), {});
  };
  invoke({.command = {"check"}, .options = LivePlan::options()}, tr("Checking the recipe…"), planned);
}

void RecipeEditor::launch(bool toQueue) {
  if (!activity_.isEmpty()) return;
  const QString activity = toQueue ? tr("Preparing the run for the queue…") : tr("Starting the run…");
  const auto proceed = [this, toQueue, activity] {
    const RecipeCall::Request request{.command = toQueue ? QStringList{"queue", "add"} : QStringList{"train"},
                                      .options = toQueue ? QStringList() : QStringList{"--detach"},
                                      .outlivesWindow = true};
    invoke(request, activity, [this, toQueue, yaml = document_.draft()->yaml()](const QString& run) {
      document_.markLaunched(yaml);
      document_.proposeFreeOutput();
      emit(this->*(toQueue ? &RecipeEditor::queued : &RecipeEditor::started))(run);
    });
  };
  setBusy(activity);
  const RecipeDraft* draft = document_.draft();
  const auto checkOutput = [this, proceed, output = draft->recipe().output, base = draft->base()]() -> Continuation {
    return [this, proceed, output, isFree = freeOutput(output, base).empty()] {
      if (activity_.isEmpty()) return;  // Cancelled.
      if (isFree) {
        proceed();
        return;
      }
      setBusy({});
      document_.proposeFreeOutput();
      banner_->showNote(tr("%1 is already in use. The form now has the next free folder name.").arg(fromPath(output)));
    };
  };
  inBackground(this, checkOutput, [this](const UiError& error) { showError(error); });
}

void RecipeEditor::makeItFit() {
  QList<std::pair<QString, QString>> changes;
  QStringList lines;
  bool keepsGradient = true;
  for (const auto& entry : plan_.report()["fit"]["changes"].toArray()) {
    const QJsonObject change = entry.toObject();
    changes.append({change["key"].toString(), change["value"].toString()});
    lines.append(QString("%1=%2 · %3").arg(changes.last().first, changes.last().second, change["effect"].toString()));
    keepsGradient = keepsGradient && change["keeps_gradient"].toBool();
  }
  lines.prepend(keepsGradient ? tr("The recipe now fits in memory. These changes do not affect the result.")
                              : tr("The recipe now fits in memory, but these changes affect the result."));
  document_.draft()->editAll(changes);
  notedYaml_ = document_.draft()->yaml();
  banner_->showSuccess(lines.join('\n'), undoFit_);
}

void RecipeEditor::invoke(const RecipeCall::Request& request, const QString& activity, const Done& done) {
  setBusy(activity);
  done_ = done;
  call_.start(request);
}

void RecipeEditor::setBusy(const QString& activity) {
  activity_ = activity;
  notedYaml_.clear();
  if (activity.isEmpty()) {
    banner_->hide();
  } else {
    banner_->showProgress(activity, -1, cancel_);
    document_.draft()->showExternalError({});
  }
  plan_.setActive(activity.isEmpty() && isVisible());
  refresh();
}

void RecipeEditor::showError(const UiError& error) {
  setBusy({});
  const QString key = document_.draft()->showExternalError(error);
  const bool isOnSetup = key == "model.source" || key == "objective.teacher" || key == "objective.rewards";
  if (isOnSetup && tabs_->currentIndex() == kSetupTab) return;
  if (key.isEmpty() || tabs_->currentIndex() == kSetupTab) {
    banner_->showFailure(error.text());
    return;
  }
  tabs_->setCurrentIndex(kFormTab);
  form_->reveal(key);
}

void RecipeEditor::refresh() {
  const RecipeDraft* draft = document_.draft();
  const QString title = recipeTitle(draft->yaml());
  name_->setText(joinWithDots({document_.name(), document_.isModified() ? tr("edited") : ""}));
  name_->setToolTip(plainToolTip(document_.file().path));
  const QString folder = tr("The run goes in %1").arg(fromPath(draft->recipe().output));
  about_->setText(document_.file().path.isEmpty() ? folder : title.isEmpty() ? document_.file().path : title);
  // A failure from before the edit may no longer hold, and the plan reports one that does.
  if (std::exchange(shownYaml_, draft->yaml()) != draft->yaml() && banner_->property("role") == "failure")
    banner_->hide();
  if (!notedYaml_.isEmpty() && notedYaml_ != draft->yaml()) {
    notedYaml_.clear();
    banner_->hide();
  }

  setDisabledReason(undo_, draft->canUndo() ? QString() : tr("There is nothing to undo."));
  setDisabledReason(redo_, draft->canRedo() ? QString() : tr("There is nothing to redo."));
  const bool isSaved = document_.file().isUserFile && !document_.isModified();
  setDisabledReason(save_, isSaved ? tr("There are no unsaved edits.") : document_.disabledReason());
  setDisabledReason(saveAs_, document_.disabledReason());
  const QString disabledReason = activity_.isEmpty() ? draft->disabledReason() : activity_;
  for (QAction* action : {check_, queue_, start_}) setDisabledReason(action, disabledReason);
}

}  // namespace trainyard
