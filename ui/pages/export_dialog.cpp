#include "ui/pages/export_dialog.h"

#include <QAction>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>

#include "run/run_folder.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/models/format.h"
#include "ui/support/background.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {

ExportDialog::ExportDialog(const RunSnapshot& run, std::int64_t step, QWidget* parent)
    : CommandDialog(tr("Export step %1 of %2").arg(step).arg(nameOf(run.path)), tr("Export"), parent),
      run_(run.path),
      step_(step),
      format_(comboBox()),
      dtype_(comboBox()),
      aboutFormat_(paragraph({}, "caption")),
      aboutDtype_(paragraph({}, "caption")),
      destination_(new QLineEdit),
      largestFile_(new QLineEdit),
      hasAdapter_(run.recipe.model.lora.has_value()) {
  format_->setObjectName("format");
  format_->setAccessibleName(tr("Format"));
  format_->addItem(tr("Whole model, for transformers (hf)"), "hf");
  if (hasAdapter_) format_->addItem(tr("Adapter alone, for peft (peft)"), "peft");
  if (run.recipe.task == Task::kSpeech) {
    if (hasAdapter_) format_->addItem(tr("Both adapters, for MooER (mooer)"), "mooer");
  } else if (run.recipe.task != Task::kImage) {
    format_->addItem(tr("GGUF, for llama.cpp and Ollama (gguf)"), "gguf");
  }
  addRow(tr("Format"), column({format_, aboutFormat_}, {}, 3));

  dtype_->setObjectName("dtype");
  dtype_->setAccessibleName(tr("Number format"));
  dtype_->addItems({"fp32", "bf16", "fp16"});
  addRow(tr("Number format"), column({dtype_, aboutDtype_}, {}, 3));
  largestFile_->setObjectName("largestFile");
  largestFile_->setAccessibleName(tr("Largest file"));
  largestFile_->setPlaceholderText("5GB");
  addRow(tr("Largest file"), row({largestFile_}));
  addRow(tr("Folder"), makeDestination());

  connect(format_, &QComboBox::currentIndexChanged, this, &ExportDialog::followFormat);
  followFormat();
}

void ExportDialog::followFormat() {
  const bool isGguf = format_->currentData() == "gguf";
  largestFile_->setEnabled(format_->currentData() == "hf");
  QStringList about;
  if (isGguf) about << tr("The folder gets model.gguf and a Modelfile.");
  if (format_->currentData() == "peft" || format_->currentData() == "mooer") {
    about << tr("It is used together with the model that the run started from.");
  } else {
    about << (hasAdapter_ ? tr("The whole model has the adapter folded in.")
                          : tr("This run has no LoRA, so it has no adapter to export."));
  }
  aboutFormat_->setText(about.join(' '));

  dtype_->removeItem(dtype_->findText("q8_0"));
  if (isGguf) dtype_->addItem("q8_0");
  aboutDtype_->setText(isGguf ? tr("fp32 is exact. bf16 and fp16 take half the room, and q8_0 about a quarter.")
                              : tr("fp32 is exact. The others take half the room."));
  proposeDestination();
}

QLayout* ExportDialog::makeDestination() {
  destination_->setObjectName("destination");
  destination_->setAccessibleName(tr("Folder"));
  connect(destination_, &QLineEdit::textChanged, this, [this](const QString& text) {
    setObstacle(text.trimmed().isEmpty() ? tr("Name a folder to export into.") : QString());
  });
  QAction* browse = command(this, "browse", tr("Browse…"), icon("open"));
  connect(browse, &QAction::triggered, this, [this] {
    const QString folder = QFileDialog::getExistingDirectory(this, tr("Export into a new folder in"));
    if (folder.isEmpty()) return;
    destination_->setText(QDir(folder).filePath(nameOf(destination())));
    destination_->setModified(true);
  });
  return row({destination_, iconButton(browse)}, {}, 4);
}

void ExportDialog::proposeDestination() {
  if (destination_->isModified()) return;
  destination_->setText(run_ + QString("-step-%1-%2").arg(step_).arg(format_->currentData().toString()));
}

QString ExportDialog::destination() const { return fromPath(run_path(toPath(destination_->text().trimmed()))); }

QStringList ExportDialog::arguments() const {
  QStringList arguments = {"export",   run_,
                           "--from",   fromStep(step_),
                           "--format", format_->currentData().toString(),
                           "--dtype",  dtype_->currentText(),
                           "--out",    destination(),
                           "--json"};
  const QString size = largestFile_->text().trimmed();
  if (largestFile_->isEnabled() && !size.isEmpty()) arguments << "--max-shard-size" << size;
  return arguments;
}

}  // namespace trainyard
