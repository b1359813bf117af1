#include "ui/editor/start_view.h"

#include <QAction>
#include <QFileDialog>
#include <QGridLayout>
#include <QPushButton>
#include <QScrollArea>

#include "ui/editor/setup_banner.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kColumns = 2;
constexpr QMargins kPanelMargins(kMargin, 14, kMargin, 14);

void clearLayout(QLayout* layout) {
  while (const QLayoutItem* item = layout->takeAt(0)) {
    item->widget()->hide();
    item->widget()->deleteLater();
    delete item;
  }
}

QWidget* listPanel(const QString& title, QAction* browse, QLayout* list) {
  auto* heading = row({label(title, "heading"), kStretch}, {8, 0, 0, 0});
  if (browse != nullptr) heading->addWidget(button(browse, "quiet"));
  return frame("panel", column({heading, list, kStretch}, {8, 10, 8, 10}, 4));
}

}  // namespace

void chooseDataFile(QWidget* parent, const std::function<void(const QString&)>& chosen) {
  auto* dialog = new QFileDialog(parent, StartView::tr("Choose your data"), QDir::currentPath(),
                                 StartView::tr("Data (*.csv *.tsv *.xlsx *.jsonl *.ndjson *.json *.txt *.parquet "
                                               "*.arrow *.gz *.zst);;All files (*)"));
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setFileMode(QFileDialog::ExistingFile);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent, chosen, Qt::QueuedConnection);
  dialog->open();
}

StartView::StartView(QAction* open, QAction* back)
    : banner_(new Banner("startBanner")),
      panels_(new QGridLayout),
      objectives_(column({}, {}, 0)),
      recent_(column({}, {}, 0)),
      runs_(column({}, {}, 0)),
      examples_(column({}, {}, 0)) {
  QAction* fromRun = command(this, "openRunAsRecipe", tr("Another run…"), icon("open"));
  connect(fromRun, &QAction::triggered, this, [this] {
    const QString run = QFileDialog::getExistingDirectory(this, tr("Start from a run's settings"));
    if (!run.isEmpty()) emit runChosen(run);
  });
  panels_->setSpacing(kGap);
  for (int i = 0; i < kColumns; ++i) panels_->setColumnStretch(i, 1);
  auto* lists =
      row({listPanel(tr("Your recipes"), open, recent_), listPanel(tr("Start from an earlier run"), fromRun, runs_)},
          {}, kGap);
  lists->setStretch(0, 1);
  lists->setStretch(1, 1);

  QToolButton* backButton = button(back);
  backButton->setVisible(back->isEnabled());
  connect(back, &QAction::enabledChanged, backButton, &QWidget::setVisible);
  QWidget* header =
      pageHeader(row({label(tr("New run"), "title")}),
                 label(tr("Start from your own data, a recipe or an earlier run."), "muted"), row({backButton}));
  auto* body = column({new SetupBanner, banner_, makeDataPanel(), panels_,
                       listPanel(tr("Learn from preferences, a teacher or rewards"), nullptr, objectives_), lists,
                       listPanel(tr("Examples to adapt"), nullptr, examples_)},
                      kPageMargins, kGap);
  body->setStretch(6, 1);
  setLayout(column({header, scrolled(body)}, {}, 0));
}

QWidget* StartView::makeDataPanel() {
  QAction* choose = command(this, "newFromData", tr("New from my data…"), icon("new", ColorRole::kOnAccent));
  connect(choose, &QAction::triggered, this,
          [this] { chooseDataFile(this, [this](const QString& file) { emit dataChosen(file); }); });
  auto* words =
      column({paragraph(tr("Fine-tune a model on your own file"), "title"),
              paragraph(tr("Choose a table, chats, pairs or plain text, or drop the file on this window. Pick the "
                           "columns and a model that fits, and the run ends with a verdict."),
                        "muted")},
             {}, 4);
  auto* layout = row({words, button(choose, "primary")}, {kMargin, 18, kMargin, 18}, 24);
  layout->setStretch(0, 1);
  return frame("panel", layout);
}

void StartView::reload() {
  const auto list = [this]() -> Continuation {
    return [this, shipped = shippedRecipes(), recent = recentRecipes(), runs = earlierRuns(),
            examples = exampleRecipes()] {
      showShipped(shipped);
      showList(recent_, recent, "recent", &StartView::editRequested,
               tr("Recipes that you open or save appear here. You can also drop a recipe on the window."));
      showList(runs_, runs, "earlier", &StartView::runChosen,
               tr("Your runs appear here, so that you can reuse their settings."));
      showList(examples_, examples, "example", &StartView::editRequested, tr("No examples are installed."));
    };
  };
  inBackground(this, list, [this](const UiError& error) { banner_->showFailure(error.text()); });
}

void StartView::showShipped(const QList<RecipeEntry>& entries) {
  for (const RecipeEntry& recipe : entries) {
    const QString name = QFileInfo(recipe.path).completeBaseName();
    const bool isNew = findChild<QAction*>("train " + name) == nullptr;
    if (isNew && recipe.hasObjective) {
      objectives_->addWidget(makeLine(recipe));
    } else if (isNew) {
      panels_->addWidget(makePanel(recipe), panels_->count() / kColumns, panels_->count() % kColumns);
    }
    auto* train = findChild<QAction*>("train " + name);
    const bool isReady = recipe.missingData.isEmpty();
    setCommandText(train, isReady ? tr("Train") : tr("Needs its data"));
    setDisabledReason(train, isReady ? QString() : tr("%1 is missing.\n%2").arg(recipe.missingData, recipe.about));
  }
}

QLayout* StartView::makeButtons(const RecipeEntry& recipe, const char* role) {
  const QString name = QFileInfo(recipe.path).completeBaseName();
  QAction* train = command(this, "train " + name, tr("Train"), icon("play"));
  QAction* edit = command(this, "edit " + name, tr("Edit"), icon("edit"));
  connect(train, &QAction::triggered, this, [this, path = recipe.path] { emit trainRequested(path); });
  connect(edit, &QAction::triggered, this, [this, path = recipe.path] { emit editRequested(path); });
  QToolButton* trainButton = button(train, role);
  QToolButton* editButton = button(edit, role);
  trainButton->setAccessibleName(tr("Train %1").arg(name));
  editButton->setAccessibleName(tr("Edit %1").arg(name));
  return row({trainButton, editButton});
}

QWidget* StartView::makeLine(const RecipeEntry& recipe) {
  auto* title = new ElidedLabel("");
  title->setObjectName("title " + QFileInfo(recipe.path).completeBaseName());
  title->setText(recipe.title);
  title->setToolTip(plainToolTip(recipe.about));
  auto* layout = row({title, makeButtons(recipe, "offer")}, {8, 3, 8, 3}, kMargin);
  layout->setStretch(0, 1);
  return frame("", layout);
}

QWidget* StartView::makePanel(const RecipeEntry& recipe) {
  QLabel* title = paragraph(recipe.title, "panelTitle");
  title->setObjectName("title " + QFileInfo(recipe.path).completeBaseName());
  auto* buttons = row({makeButtons(recipe, ""), kStretch, label(recipe.taskTitle, "state")}, {0, 4, 0, 0});
  return frame("panel", column({title, paragraph(recipe.about, "muted"), kStretch, buttons}, kPanelMargins, 8));
}

void StartView::showList(QVBoxLayout* list, const QList<RecipeEntry>& entries, const QString& kind, Signal chosen,
                         const QString& advice) {
  clearLayout(list);
  if (entries.isEmpty()) list->addWidget(frame("", row({paragraph(advice, "muted")}, {8, 2, 8, 6})));
  for (const RecipeEntry& recipe : entries) {
    auto* title = new ElidedLabel("");
    auto* about = new ElidedLabel("caption");
    title->setText(recipe.title);
    about->setText(recipe.about);
    about->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    auto* layout = row({title, about}, {8, 0, 8, 0}, kMargin);
    layout->setStretch(0, 1);
    layout->setStretch(1, 1);
    auto* entry = new QPushButton;
    setRole(entry, "entry");
    entry->setObjectName(kind + " " + recipe.title);
    entry->setAccessibleName(recipe.title);
    entry->setToolTip(plainToolTip(recipe.path));
    entry->setLayout(layout);
    connect(entry, &QPushButton::clicked, this, [this, chosen, path = recipe.path] { emit(this->*chosen)(path); });
    list->addWidget(entry);
  }
}

}  // namespace trainyard
