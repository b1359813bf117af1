#pragma once

#include <QPointer>

#include "ui/widgets/banner.h"

namespace trainyard {

class Invocation;

/// Shows only where no PyTorch suits the engine, and offers to fetch one or to be told of one.
class SetupBanner : public Banner {
  Q_OBJECT
 public:
  SetupBanner();

 private:
  void offerWays(const QString& message);
  void runSetup(const QStringList& options, const QString& task);

  QAction* fetch_;
  QAction* choose_;
  QAction* cancel_;
  QPointer<Invocation> setup_;
};

}  // namespace trainyard
