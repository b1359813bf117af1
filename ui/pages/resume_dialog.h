#pragma once

#include "ui/models/failure_advice.h"
#include "ui/models/recipe_draft.h"
#include "ui/pages/command_dialog.h"

class QCheckBox;
class QComboBox;
class QLineEdit;

namespace trainyard {

/// Picks the checkpoint to go on from, and what to change on the way.
class ResumeDialog : public CommandDialog {
  Q_OBJECT
 public:
  /// `freeFolder` is proposed for a branch.
  ResumeDialog(RunSnapshot run, const ResumeWish& wish, const QString& freeFolder, QWidget* parent);

  [[nodiscard]] QStringList arguments() const override;

 private:
  void take(const QStringList& overrides);
  /// Null for a run that never saved.
  [[nodiscard]] const Checkpoint* chosen() const;
  [[nodiscard]] bool mustBranch() const;
  [[nodiscard]] QString obstacle() const;
  void refresh();

  RunSnapshot run_;
  RecipeDraft draft_;
  QComboBox* from_;
  QLabel* outcome_;
  QCheckBox* branch_;
  QLineEdit* into_;
  QLineEdit* others_;
  QCheckBox* queue_;
  bool hasOtherGpus_ = false;
};

/// Changes the settings that a live run can take.
class ChangeDialog : public CommandDialog {
  Q_OBJECT
 public:
  ChangeDialog(RunSnapshot run, QWidget* parent);

  [[nodiscard]] QStringList arguments() const override;

 private:
  RunSnapshot run_;
  RecipeDraft draft_;
};

}  // namespace trainyard
