#include "ui/widgets/command_bar.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>

#include "ui/models/format.h"
#include "ui/support/command_log.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {

CommandBar::CommandBar()
    : line_(new ElidedLabel("caption")),
      copy_(command(this, "copyCommand", tr("Copy the command"), icon("copy"), QKeySequence("Ctrl+Shift+C"))) {
  setRole(this, "footer");
  line_->setObjectName("lastCommand");
  line_->setText(tr("What you do here is shown as a command, to repeat in a terminal."));
  setAvailable(copy_, tr("The window has run no command yet."));
  auto* layout = row({glyph(icon("terminal"), 14), line_, iconButton(copy_)}, {20, 1, kMargin, 0});
  layout->setStretch(1, 1);
  setLayout(layout);

  connect(&CommandLog::instance(), &CommandLog::ran, this, [this](const QString& line) {
    setRole(line_, "code");
    line_->setText(line);
    line_->setToolTip(plainTip(line));
    setAvailable(copy_, {});
  });
  connect(copy_, &QAction::triggered, this, [this] { QGuiApplication::clipboard()->setText(line_->text()); });
}

}  // namespace trainyard
