#include "ui/support/background.h"

#include <QCoreApplication>
#include <QPointer>
#include <QThreadPool>

namespace trainyard {

void inBackground(QObject* context, std::function<Continuation()> work, std::function<void(const UiError&)> failed) {
  QThreadPool::globalInstance()->start([application = QCoreApplication::instance(), alive = QPointer(context),
                                        work = std::move(work), failed = std::move(failed)] {
    Continuation next;
    try {
      next = work();
    } catch (const std::exception& error) {
      next = [failed, info = error_info(error)] { failed(UiError::from(info)); };
    }
    QMetaObject::invokeMethod(application, [alive, next] {
      if (alive) next();
    });
  });
}

}  // namespace trainyard
