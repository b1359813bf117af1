#pragma once

#include <QAbstractTableModel>
#include <atomic>

#include "ui/support/tone.h"
#include "ui/verdict/evaluations.h"

namespace trainyard {

struct ResultFilter {
  std::optional<Outcome> outcome;
  bool onlyTrainedOn = false;
  bool onlyAnswered = false;
  QString text;  ///< Found in the prompt, a reply or either answer, in any case.
};

Tone outcomeTone(Outcome outcome);
/// A model's answer, or its loss on a row that has none.
QString answerText(const RowOutput& output);

/// The rows of an evaluation that pass a filter. Filters off the GUI thread, and formats only the cells in view.
class ResultModel : public QAbstractTableModel {
  Q_OBJECT
 public:
  enum Field : std::uint8_t {
    kOutcome,
    kTrainedOn,
    kPrompt,
    kReference,
    kBaseline,
    kAnswer,
    kRejected,
    kReward,
    kFields
  };

  using QAbstractTableModel::QAbstractTableModel;

  /// `rows` may be null. The table is empty until filtered() is emitted.
  void setRows(std::shared_ptr<const ScoredRows> rows, const ResultFilter& filter);
  void setFilter(const ResultFilter& filter);

  /// Returns null for an invalid index.
  [[nodiscard]] const RowResult* rowAt(const QModelIndex& index) const;

  [[nodiscard]] int rowCount(const QModelIndex& parent = {}) const override;
  [[nodiscard]] int columnCount(const QModelIndex& parent = {}) const override;
  [[nodiscard]] QVariant data(const QModelIndex& index, int role) const override;
  [[nodiscard]] QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 signals:
  void filtered();

 private:
  [[nodiscard]] QString cellText(const QModelIndex& index) const;

  std::shared_ptr<const ScoredRows> rows_;
  std::vector<std::size_t> shown_;
  /// Incremented per request, so that a stale search ends early.
  std::shared_ptr<std::atomic<int>> requests_ = std::make_shared<std::atomic<int>>();
};

}  // namespace trainyard
