#include "ui/pages/export_dialog.h"

#include <QAction>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <tuple>

#include "run/run_folder.h"
#include "ui/models/checkpoint_rows.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {

ExportDialog::ExportDialog(const RunSnapshot& run, std::int64_t step, QWidget* parent)
    : CommandDialog(tr("Export step %1 of %2").arg(step).arg(fileName(run.path)), tr("Export"), parent),
      run_(run.path),
      step_(step),
      format_(comboBox()),
      dtype_(comboBox()),
      aboutFormat_(paragraph({}, "caption")),
      aboutDtype_(paragraph({}, "caption")),
      destination_(new QLineEdit),
      maxShardSize_(new QLineEdit),
      hasAdapter_(run.recipe.model.lora.has_value()) {
  format_->setObjectName("format");
  format_->setAccessibleName(tr("Format"));
  for (const auto& [format, title, isAdapter] :
       {std::tuple("hf", tr("Full model, for transformers (hf)"), false),
        std::tuple("peft", tr("Adapter only, for PEFT (peft)"), true),
        std::tuple("mooer", tr("Both adapters, for MooER (mooer)"), true),
        std::tuple("gguf", tr("GGUF, for llama.cpp and Ollama (gguf)"), false)}) {
    if (run.traits().exports_to(format) && (hasAdapter_ || !isAdapter)) format_->addItem(title, format);
  }
  addRow(tr("Format"), column({format_, aboutFormat_}, {}, 3));

  dtype_->setObjectName("dtype");
  dtype_->setAccessibleName(tr("Dtype"));
  dtype_->addItems({"fp32", "bf16", "fp16"});
  addRow(tr("Dtype"), column({dtype_, aboutDtype_}, {}, 3));
  maxShardSize_->setObjectName("maxShardSize");
  maxShardSize_->setAccessibleName(tr("Max shard size"));
  maxShardSize_->setPlaceholderText("5GB");
  addRow(tr("Max shard size"), row({maxShardSize_}));
  addRow(tr("Folder"), makeDestination());

  connect(format_, &QComboBox::currentIndexChanged, this, &ExportDialog::followFormat);
  followFormat();
}

void ExportDialog::followFormat() {
  const bool isGguf = format_->currentData() == "gguf";
  maxShardSize_->setEnabled(format_->currentData() == "hf");
  QStringList about;
  if (isGguf) about << tr("Writes model.gguf and a Modelfile.");
  if (format_->currentData() == "peft" || format_->currentData() == "mooer") {
    about << tr("Load it together with the run's base model.");
  } else {
    about << (hasAdapter_ ? tr("The LoRA adapter is merged into the weights.")
                          : tr("This run did not use LoRA, so there is no adapter to export."));
  }
  aboutFormat_->setText(about.join(' '));

  dtype_->removeItem(dtype_->findText("q8_0"));
  if (isGguf) dtype_->addItem("q8_0");
  aboutDtype_->setText(isGguf ? tr("fp32 is exact. bf16 and fp16 are half the size, and q8_0 about a quarter.")
                              : tr("fp32 is exact. bf16 and fp16 are half the size."));
  proposeDestination();
}

QLayout* ExportDialog::makeDestination() {
  destination_->setObjectName("destination");
  destination_->setAccessibleName(tr("Folder"));
  connect(destination_, &QLineEdit::textChanged, this, [this](const QString& text) {
    setDisabledReason(text.trimmed().isEmpty() ? tr("Enter a folder to export to.") : QString());
  });
  QAction* browse = command(this, "browse", tr("Browse…"), icon("open"));
  connect(browse, &QAction::triggered, this, [this] {
    const QString folder = QFileDialog::getExistingDirectory(this, tr("Export into a new folder in"));
    if (folder.isEmpty()) return;
    destination_->setText(QDir(folder).filePath(fileName(destination())));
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
  const QString size = maxShardSize_->text().trimmed();
  if (maxShardSize_->isEnabled() && !size.isEmpty()) arguments << "--max-shard-size" << size;
  return arguments;
}

}  // namespace trainyard
