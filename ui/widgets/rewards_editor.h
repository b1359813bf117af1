#pragma once

#include <QWidget>

class QBoxLayout;

namespace trainyard {

class RecipeDraft;
class RewardLine;

/// Edits objective.rewards and objective.reward_weights as one list: each line is a scorer, its weight, and its pattern
/// or program.
class RewardsEditor : public QWidget {
  Q_OBJECT
 public:
  explicit RewardsEditor(RecipeDraft* draft);

 private:
  RewardLine* addLine();
  void removeLine(RewardLine* line);
  /// Writes the lines to the draft. Consecutive keystrokes share an undo step.
  void commit(bool isKeystroke);
  void follow();

  RecipeDraft* draft_;
  QBoxLayout* layout_;
  QList<RewardLine*> lines_;
  QString shown_;  ///< The draft's values that the lines stand for.
  bool isCommitting_ = false;
};

}  // namespace trainyard
