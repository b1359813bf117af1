#include "ui/widgets/command_bar.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>

#include "ui/process/command_log.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {

CommandBar::CommandBar()
    : line_(new ElidedLabel("caption")),
      copy_(command(this, "copyCommand", tr("Copy the command"), icon("copy"), QKeySequence("Ctrl+Shift+C"))) {
  setRole(this, "footer");
  line_->setObjectName("lastCommand");
  line_->setText(tr("Each action appears here as a command that you can run in a terminal."));
  setDisabledReason(copy_, tr("No command has been run yet."));
  auto* layout = row({glyph(icon("terminal"), 14), line_, iconButton(copy_)}, {20, 1, kMargin, 0});
  layout->setStretch(1, 1);
  setLayout(layout);

  connect(&CommandLog::instance(), &CommandLog::ran, this, [this](const QString& line) {
    setRole(line_, "code");
    line_->setText(line);
    line_->setToolTip(plainToolTip(line));
    setDisabledReason(copy_, {});
  });
  connect(copy_, &QAction::triggered, this, [this] { QGuiApplication::clipboard()->setText(line_->text()); });
}

}  // namespace trainyard
