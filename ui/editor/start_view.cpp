#include "ui/editor/start_view.h"

#include <QAction>
#include <QFileDialog>
#include <QGridLayout>
#include <QPushButton>
#include <QScrollArea>

#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setup_banner.h"

namespace trainyard {
namespace {

constexpr int kColumns = 2;
constexpr QMargins kPanelMargins(kMargin, 14, kMargin, 14);

QString taskText(const QString& task) {
  if (task == "image") return StartView::tr("Images");
  if (task == "speech") return StartView::tr("Speech");
  return task == "pretrain" ? StartView::tr("Pretraining") : StartView::tr("Fine-tuning");
}

void clearOut(QLayout* layout) {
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

StartView::StartView(QAction* open, QAction* back)
    : banner_(new Banner("startBanner")),
      panels_(new QGridLayout),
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
  QWidget* header = pageHeader(row({label(tr("New run"), "title")}),
                               label(tr("Train a recipe as it is, or edit it first."), "muted"), row({backButton}));
  auto* body =
      column({new SetupBanner, banner_, panels_, lists, listPanel(tr("Examples to adapt"), nullptr, examples_)},
             kPageMargins, kGap);
  body->setStretch(4, 1);
  setLayout(column({header, scrolled(body)}, {}, 0));
}

void StartView::reload() {
  const auto list = [this]() -> Continuation {
    return [this, shipped = shippedRecipes(), recent = recentRecipes(), runs = earlierRuns(),
            examples = exampleRecipes()] {
      if (panels_->isEmpty()) showShipped(shipped);
      showList(recent_, recent, "recent", &StartView::editRequested,
               tr("Those that you open or save appear here. You can also drop one on the window."));
      showList(runs_, runs, "earlier", &StartView::runChosen,
               tr("Once you have trained, a run's settings can be the start of the next."));
      showList(examples_, examples, "example", &StartView::editRequested, tr("None is installed."));
    };
  };
  inBackground(this, list, [this](const QString& message) { banner_->showFailure(message); });
}

void StartView::showShipped(const QList<Offer>& offers) {
  for (int i = 0; i < offers.size(); ++i) panels_->addWidget(makePanel(offers[i]), i / kColumns, i % kColumns);
}

QWidget* StartView::makePanel(const Offer& offer) {
  const QString name = QFileInfo(offer.path).completeBaseName();
  const bool isFirst = panels_->count() == 0;
  QAction* train = command(this, "train " + name, tr("Train"), icon("play", isFirst ? Ink::kOnAccent : Ink::kMuted));
  QAction* edit = command(this, "edit " + name, tr("Edit"), icon("edit"));
  connect(train, &QAction::triggered, this, [this, path = offer.path] { emit trainRequested(path); });
  connect(edit, &QAction::triggered, this, [this, path = offer.path] { emit editRequested(path); });
  QToolButton* trainButton = button(train, isFirst ? "primary" : "");
  QToolButton* editButton = button(edit);
  trainButton->setAccessibleName(tr("Train %1").arg(name));
  editButton->setAccessibleName(tr("Edit %1").arg(name));

  QLabel* title = paragraph(offer.title, "panelTitle");
  title->setObjectName("title " + name);
  auto* buttons = row({trainButton, editButton, kStretch, label(taskText(offer.task), "state")}, {0, 4, 0, 0});
  return frame("panel", column({title, paragraph(offer.about, "muted"), kStretch, buttons}, kPanelMargins, 8));
}

void StartView::showList(QVBoxLayout* list, const QList<Offer>& offers, const QString& kind, Signal chosen,
                         const QString& advice) {
  clearOut(list);
  if (offers.isEmpty()) list->addWidget(frame("", row({paragraph(advice, "muted")}, {8, 2, 8, 6})));
  for (const Offer& offer : offers) {
    auto* title = new ElidedLabel("");
    auto* about = new ElidedLabel("caption");
    title->setText(offer.title);
    about->setText(offer.about);
    about->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    auto* layout = row({title, about}, {8, 0, 8, 0}, kMargin);
    layout->setStretch(0, 1);
    layout->setStretch(1, 1);
    auto* entry = new QPushButton;
    setRole(entry, "entry");
    entry->setObjectName(kind + " " + offer.title);
    entry->setAccessibleName(offer.title);
    entry->setToolTip(plainTip(offer.path));
    entry->setLayout(layout);
    connect(entry, &QPushButton::clicked, this, [this, chosen, path = offer.path] { emit(this->*chosen)(path); });
    list->addWidget(entry);
  }
}

}  // namespace trainyard
