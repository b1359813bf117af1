#pragma once

#include <QPointer>

#include "ui/widgets/banner.h"

namespace trainyard {

class CliProcess;

/// Shown when no compatible PyTorch is found. Offers to download one or to choose an existing install.
class SetupBanner : public Banner {
  Q_OBJECT
 public:
  SetupBanner();

 private:
  void showOptions(const QString& message);
  void runSetup(const QStringList& options, const QString& task);

  QAction* fetch_;
  QAction* choose_;
  QAction* cancel_;
  QPointer<CliProcess> setup_;
};

}  // namespace trainyard
