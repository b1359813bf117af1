#include "ui/verdict/result_model.h"

#include "ui/models/table_model.h"
#include "ui/support/background.h"
#include "ui/support/first_words.h"
#include "ui/support/format.h"
#include "verdict/report_parts.h"
#include "verdict/words.h"

namespace trainyard {
namespace {

constexpr qsizetype kCellChars = 200;

bool passes(const RowResult& result, Outcome outcome, const ResultFilter& filter) {
  if (filter.outcome.value_or(outcome) != outcome || (filter.onlyTrainedOn && !result.is_trained_on)) return false;
  if (filter.onlyAnswered && !result.output.prediction) return false;
  const auto has = [&](const std::string& text) { return fromView(text).contains(filter.text, Qt::CaseInsensitive); };
  const auto answerHas = [&](const RowOutput& output) { return output.prediction && has(*output.prediction); };
  return filter.text.isEmpty() || has(result.prompt) || has(result.reference) || has(result.rejected) ||
         answerHas(result.output) || (result.baseline && answerHas(*result.baseline));
}

QString answerCell(const RowOutput& output) {
  return output.prediction ? firstWords(*output.prediction, kCellChars) : answerText(output);
}

}  // namespace

Tone outcomeTone(Outcome outcome) {
  switch (outcome) {
    case Outcome::kFixed:
    case Outcome::kRight:
    case Outcome::kImproved:
      return Tone::kSuccess;
    case Outcome::kBroken:
    case Outcome::kWrong:
    case Outcome::kWorsened:
      return Tone::kDanger;
    case Outcome::kStillWrong:
      return Tone::kWarning;
    default:
      return Tone::kMuted;
  }
}

QString answerText(const RowOutput& output) {
  if (output.prediction) return fromView(*output.prediction);
  if (output.tokens == 0) return {};
  return QObject::tr("Loss %1").arg(lossText(output.loss / static_cast<double>(output.tokens)));
}

void ResultModel::setRows(std::shared_ptr<const ScoredRows> rows, const ResultFilter& filter) {
  beginResetModel();
  rows_.swap(rows);
  shown_.clear();
  endResetModel();
  // Freeing many rows takes long enough to drop frames, so a pool thread does it.
  if (rows) inBackground(this, [old = std::move(rows)]() -> Continuation { return [] {}; }, [](const UiError&) {});
  setFilter(filter);
}

void ResultModel::setFilter(const ResultFilter& filter) {
  const int request = ++*requests_;
  if (!rows_) return;
  const auto work = [this, filter, request, requests = requests_, rows = rows_]() -> Continuation {
    std::vector<std::size_t> shown;
    for (std::size_t i = 0; i < rows->outcomes.size() && *requests == request; ++i) {
      if (passes(rows->evaluation.rows[i], rows->outcomes[i], filter)) shown.push_back(i);
    }
    return [this, request, shown = std::move(shown)] {
      if (*requests_ != request) return;
      beginResetModel();
      shown_ = shown;
      endResetModel();
      emit filtered();
    };
  };
  inBackground(this, work, [](const UiError&) {});
}

const RowResult* ResultModel::rowAt(const QModelIndex& index) const {
  return index.isValid() ? &rows_->evaluation.rows[shown_[index.row()]] : nullptr;
}

int ResultModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(shown_.size());
}

int ResultModel::columnCount(const QModelIndex& parent) const { return parent.isValid() ? 0 : kFields; }

QString ResultModel::cellText(const QModelIndex& index) const {
  const RowResult& result = *rowAt(index);
  switch (index.column()) {
    case kOutcome:
      return fromView(outcome_title(rows_->outcomes[shown_[index.row()]]));
    case kTrainedOn:
      return result.is_trained_on ? tr("Yes") : QString();
    case kPrompt:
      return firstWords(result.prompt, kCellChars);
    case kReference:
      return firstWords(result.reference, kCellChars);
    case kBaseline:
      return result.baseline ? answerCell(*result.baseline) : QString();
    case kRejected:
      return firstWords(result.rejected, kCellChars);
    case kReward:
      return fromView(format_row_reward(rows_->evaluation.info.shape, result));
    default:
      return answerCell(result.output);
  }
}

QVariant ResultModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  if (role == Qt::DisplayRole) return cellText(index);
  if (role == Qt::ToolTipRole && index.column() >= kPrompt) return plainToolTip(cellText(index));
  if (role != TableModel::kToneRole || index.column() > kTrainedOn) return {};
  return static_cast<int>(index.column() == kOutcome ? outcomeTone(rows_->outcomes[shown_[index.row()]])
                                                     : Tone::kWarning);
}

QVariant ResultModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || !rows_) return {};
  if (role == Qt::TextAlignmentRole) return (Qt::AlignVCenter | Qt::AlignLeft).toInt();
  if (role != Qt::DisplayRole) return {};
  const EvaluationInfo& info = rows_->evaluation.info;
  const ReplyTitles replies = reply_titles(info.shape);
  return QStringList{tr("Outcome"),      tr("Trained"),   promptTitle(info),          referenceTitle(info),
                     baselineName(info), modelName(info), fromView(replies.rejected), fromView(replies.reward)}
      .value(section);
}

}  // namespace trainyard
