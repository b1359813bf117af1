#include "ui/widgets/banner.h"

#include <QAction>
#include <QProgressBar>

#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

/// A stack trace must not push the page out of the window.
constexpr qsizetype kLongestMessage = 700;
constexpr int kMostLines = 8;

void setOffer(QToolButton* button, QAction* offer) {
  if (button->defaultAction() != offer) {
    button->removeAction(button->defaultAction());
    button->setDefaultAction(offer);
  }
  button->setVisible(offer != nullptr);
}

}  // namespace

Banner::Banner(const QString& name)
    : symbol_(glyph({}, 18)),
      message_(paragraph({})),
      progress_(new QProgressBar),
      offer_(new QToolButton),
      otherOffer_(new QToolButton),
      dismiss_(iconButton(command(this, "dismiss", tr("Dismiss"), icon("close")))) {
  setObjectName(name);
  for (QToolButton* offer : {offer_, otherOffer_}) {
    setRole(offer, "offer");
    offer->hide();
  }
  progress_->setTextVisible(false);
  progress_->setFixedWidth(160);
  progress_->setAccessibleName(tr("Progress"));
  connect(dismiss_, &QToolButton::clicked, this, &QWidget::hide);
  auto* layout = row({symbol_, message_, progress_, offer_, otherOffer_, dismiss_}, {kGap, 8, 8, 8}, 10);
  layout->setStretch(1, 1);
  setLayout(layout);
  hide();
}

void Banner::showFailure(const QString& message, QAction* offer, QAction* otherOffer) {
  present("failure", icon("alert", Ink::kDanger), message, offer);
  setOffer(otherOffer_, otherOffer);
}

void Banner::showSuccess(const QString& message, QAction* offer) {
  present("success", icon("check", Ink::kSuccess), message, offer);
}

void Banner::showNote(const QString& message) { present("progress", icon("info", Ink::kAccent), message, nullptr); }

void Banner::showProgress(const QString& message, int percent, QAction* offer) {
  present("progress", icon("info", Ink::kAccent), message, offer);
  dismiss_->hide();
  progress_->setRange(0, percent < 0 ? 0 : 100);
  progress_->setValue(percent);
  progress_->show();
}

QString Banner::message() const { return message_->text(); }

void Banner::present(const char* role, const QIcon& symbol, const QString& message, QAction* offer) {
  setRole(this, role);
  symbol_->setIcon(symbol);
  setBriefText(message_, message, kMostLines, kLongestMessage);
  setOffer(offer_, offer);
  setOffer(otherOffer_, nullptr);
  progress_->hide();
  dismiss_->show();
  show();
}

}  // namespace trainyard
