#pragma once

#include "ui/models/run_snapshot.h"
#include "ui/pages/command_dialog.h"

class QComboBox;
class QLabel;
class QLineEdit;

namespace trainyard {

/// Chooses the format, dtype and folder for exporting a checkpoint.
class ExportDialog : public CommandDialog {
  Q_OBJECT
 public:
  ExportDialog(const RunSnapshot& run, std::int64_t step, QWidget* parent);

  [[nodiscard]] QStringList arguments() const override;
  [[nodiscard]] QString destination() const;

 private:
  QLayout* makeDestination();
  void followFormat();
  void proposeDestination();

  QString run_;
  std::int64_t step_;
  QComboBox* format_;
  QComboBox* dtype_;
  QLabel* aboutFormat_;
  QLabel* aboutDtype_;
  QLineEdit* destination_;
  QLineEdit* maxShardSize_;
  bool hasAdapter_;
};

}  // namespace trainyard
