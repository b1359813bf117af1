#pragma once

#include "ui/models/failure_advice.h"
#include "ui/pages/command_dialog.h"
#include "ui/recipes/recipe_draft.h"

class QCheckBox;
class QComboBox;
class QLineEdit;

namespace trainyard {

/// Chooses the checkpoint to resume from, and the settings to change.
class ResumeDialog : public CommandDialog {
  Q_OBJECT
 public:
  /// `freeFolder` is the default folder for a branch.
  ResumeDialog(RunSnapshot run, const ResumeOptions& options, const QString& freeFolder, QWidget* parent);

  [[nodiscard]] QStringList arguments() const override;

 private:
  void applyOverrides(const QStringList& overrides);
  /// Null for a run that never saved.
  [[nodiscard]] const Checkpoint* chosen() const;
  [[nodiscard]] bool mustBranch() const;
  [[nodiscard]] QString disabledReason() const;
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

/// Changes the settings that can be modified while a run is training.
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
