#include "ui/verdict/results_panel.h"

#include <QActionGroup>
#include <QHeaderView>
#include <QLineEdit>
#include <QSplitter>
#include <QTableView>

#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/theme/icons.h"
#include "ui/verdict/row_detail.h"
#include "ui/widgets/parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

/// Each group is the outcomes that one kind of evaluation can have.
const std::vector<std::vector<std::pair<Outcome, const char*>>> kOutcomeGroups = {
    {{Outcome::kFixed, "fixedRows"},
     {Outcome::kBroken, "brokenRows"},
     {Outcome::kStillWrong, "stillWrongRows"},
     {Outcome::kStillRight, "stillRightRows"}},
    {{Outcome::kRight, "rightRows"}, {Outcome::kWrong, "wrongRows"}},
    {{Outcome::kImproved, "improvedRows"},
     {Outcome::kWorsened, "worsenedRows"},
     {Outcome::kUnchanged, "unchangedRows"}},
};

void setCount(QAction* filter, const QString& title, std::int64_t count, bool isOffered) {
  setCommandText(filter, title + "  " + QString::number(count));
  filter->setVisible(isOffered);
  setDisabledReason(filter, count > 0 ? QString() : QObject::tr("There are no such rows."));
}

}  // namespace

ResultsPanel::ResultsPanel()
    : model_(new ResultModel(this)),
      table_(table(model_, "results")),
      filters_(new QActionGroup(this)),
      try_(command(this, "tryRow", tr("Try this row"), icon("try"))),
      search_(new QLineEdit),
      count_(new ElidedLabel("muted")),
      status_(paragraph({}, "muted")),
      detail_(new RowDetailView(try_)) {
  setRole(this, "panel");
  count_->setObjectName("resultCount");
  status_->setObjectName("resultStatus");
  status_->setAlignment(Qt::AlignCenter);
  status_->setContentsMargins(kPageMargins);
  search_->setObjectName("resultSearch");
  search_->setAccessibleName(tr("Search the rows"));
  search_->setPlaceholderText(tr("Search the rows"));
  search_->setFixedWidth(240);
  makeTable();

  auto* splitter = new QSplitter(Qt::Vertical);
  splitter->setHandleWidth(1);
  splitter->setChildrenCollapsible(false);
  splitter->addWidget(table_);
  splitter->addWidget(detail_);
  splitter->setSizes({5400, 4600});
  body_ = splitter;
  auto* heading = row({label(tr("Rows"), "heading"), count_, search_}, {13, 10, kGap, 0});
  heading->setStretch(1, 1);
  auto* layout = column({heading, makeFilters(), body_, status_}, {1, 0, 1, 1}, 4);
  layout->setStretchFactor(body_, 1);
  layout->setStretchFactor(status_, 1);
  setLayout(layout);

  const auto apply = [this] { model_->setFilter(filter()); };
  connect(filters_, &QActionGroup::triggered, this, apply);
  connect(search_, &QLineEdit::textChanged, this, apply);
  connect(model_, &ResultModel::filtered, this, &ResultsPanel::showFiltered);
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &ResultsPanel::showSelection);
  connect(try_, &QAction::triggered, this, [this] {
    if (const RowResult* result = model_->rowAt(table_->currentIndex())) emit tryRequested(*result);
  });
}

QLayout* ResultsPanel::makeFilters() {
  auto* layout = row({}, {2, 2, 2, 2}, 0);
  const auto add = [&](const char* name) {
    QAction* action = filters_->addAction(command(this, name, {}));
    action->setCheckable(true);
    QToolButton* segment = button(action, "segment");
    layout->addWidget(segment);
    connect(action, &QAction::visibleChanged, segment, [action, segment] { segment->setVisible(action->isVisible()); });
    return action;
  };
  all_ = add("allRows");
  for (const auto& group : kOutcomeGroups) {
    for (const auto& [outcome, name] : group) byOutcome_[outcome] = add(name);
  }
  answered_ = add("answeredRows");
  trainedOn_ = add("trainedOnRows");
  return row({frame("segments", layout), kStretch}, {kGap, 0, kGap, 0});
}

void ResultsPanel::makeTable() {
  table_->setAccessibleName(tr("Rows"));
  table_->setMinimumHeight(100);
  table_->verticalHeader()->setSectionResizeMode(QHeaderView::Fixed);
  table_->verticalHeader()->setDefaultSectionSize(30);
  QHeaderView* header = table_->horizontalHeader();
  header->setSectionResizeMode(QHeaderView::Stretch);
  for (const auto& [field, width] : {std::pair(ResultModel::kOutcome, 104), std::pair(ResultModel::kTrainedOn, 72),
                                     std::pair(ResultModel::kReward, 150)}) {
    header->setSectionResizeMode(field, QHeaderView::Fixed);
    header->resizeSection(field, width);
  }
}

void ResultsPanel::showEvaluation(const StoredEvaluation& stored, const Recipe& recipe) {
  folder_ = stored.path;
  total_ = stored.summary.rows;
  traits_ = &traits_of(recipe.task);
  detail_->setEvaluation(stored.summary.info, recipe);
  model_->setRows(nullptr, {});
  showCounts(stored.summary);
  arrangeColumns(stored.summary);
  search_->clear();
  count_->clear();
  showStatus(tr("Reading the rows…"));

  const auto work = [this, folder = folder_]() -> Continuation {
    return [this, folder, rows = readScoredRows(folder)] {
      if (folder != folder_) return;
      model_->setRows(rows, filter());
      fitToRows(rows->evaluation);
    };
  };
  inBackground(this, work, [this, folder = folder_](const UiError& error) {
    if (folder == folder_) showStatus(tr("The rows cannot be read. %1").arg(windowText(error.text())), "error");
  });
}

void ResultsPanel::showCounts(const Summary& summary) {
  const auto countOf = [&](Outcome outcome) {
    return summary.outcomes.contains(outcome) ? summary.outcomes.at(outcome) : 0;
  };
  setCount(all_, tr("All"), summary.rows, true);
  bool hasOutcomes = false;
  for (const auto& group : kOutcomeGroups) {
    const bool applies = std::ranges::any_of(group, [&](const auto& entry) { return countOf(entry.first) > 0; });
    hasOutcomes |= applies;
    for (const auto& [outcome, name] : group)
      setCount(byOutcome_[outcome], fromView(outcome_title(outcome)), countOf(outcome), applies);
  }
  setCount(trainedOn_, tr("Trained on"), summary.trained_on, summary.trained_on > 0);
  answered_->setVisible(false);
  all_->setChecked(true);
  table_->setColumnHidden(ResultModel::kOutcome, !hasOutcomes);
}

void ResultsPanel::fitToRows(const Evaluation& evaluation) {
  const std::vector<RowResult>& rows = evaluation.rows;
  if (evaluation.info.shape != RowShape::kReferences) {
    const auto answered =
        std::ranges::count_if(rows, [](const RowResult& result) { return result.output.prediction.has_value(); });
    setCount(answered_, tr("Answered"), answered, answered > 0 && answered < std::ssize(rows));
  } else if (!evaluation.info.rewards.empty()) {
    table_->setColumnHidden(ResultModel::kReference,
                            std::ranges::all_of(rows, &std::string::empty, &RowResult::reference));
  }
}

void ResultsPanel::arrangeColumns(const Summary& summary) {
  // A row of preferences lists its replies, and has its answers only in the detail.
  const bool hasPreferences = summary.info.shape != RowShape::kReferences;
  table_->setColumnHidden(ResultModel::kTrainedOn, summary.trained_on == 0);
  table_->setColumnHidden(ResultModel::kReference, traits_->is_completion());
  table_->setColumnHidden(ResultModel::kBaseline, summary.info.baseline.empty() || hasPreferences);
  table_->setColumnHidden(ResultModel::kAnswer, hasPreferences);
  table_->setColumnHidden(ResultModel::kRejected, !hasPreferences);
  table_->setColumnHidden(ResultModel::kReward, !hasPreferences);
  const bool hasTwoRewards =
      !summary.scores.empty() && summary.scores.front().baseline && !summary.scores.front().is_against_chance;
  if (hasPreferences) table_->setColumnWidth(ResultModel::kReward, hasTwoRewards ? 160 : 90);

  // Labels are short, which leaves the space to the prompt.
  for (const auto field : {ResultModel::kReference, ResultModel::kBaseline, ResultModel::kAnswer}) {
    const bool isShort =
        summary.confusion.has_value() || (summary.info.kind == AnswerKind::kNone && field != ResultModel::kReference);
    table_->horizontalHeader()->setSectionResizeMode(field, isShort ? QHeaderView::Fixed : QHeaderView::Stretch);
    if (isShort) table_->setColumnWidth(field, 100);
  }
}

void ResultsPanel::showOutcome(Outcome outcome) {
  search_->clear();
  byOutcome_.at(outcome)->trigger();
}

void ResultsPanel::setTryDisabledReason(const QString& reason) {
  if (std::exchange(tryDisabledReason_, reason) != reason) showSelection();
}

ResultFilter ResultsPanel::filter() const {
  ResultFilter result{.onlyTrainedOn = trainedOn_->isChecked(),
                      .onlyAnswered = answered_->isChecked(),
                      .text = search_->text().trimmed()};
  for (const auto& [outcome, action] : byOutcome_) {
    if (action->isChecked()) result.outcome = outcome;
  }
  return result;
}

void ResultsPanel::showStatus(const QString& text, const char* role) {
  setRole(status_, role);
  setTruncatedText(status_, text, 6, 600);
  status_->setHidden(text.isEmpty());
  body_->setVisible(text.isEmpty());
}

void ResultsPanel::showFiltered() {
  const int shown = model_->rowCount();
  count_->setText(shown == total_ ? QString() : tr("%1 of %2").arg(shown).arg(total_));
  showStatus(shown == 0 ? tr("No row matches.") : QString());
  table_->scrollToTop();
  table_->setCurrentIndex(model_->index(0, ResultModel::kPrompt));
}

void ResultsPanel::showSelection() {
  const RowResult* result = model_->rowAt(table_->currentIndex());
  if (result == nullptr) return;
  detail_->showRow(*result);
  const bool lacksFile = traits_->takes_files() && result->media.empty();
  setDisabledReason(try_, lacksFile ? tr("This row has no file of its own to try.") : tryDisabledReason_);
}

}  // namespace trainyard
