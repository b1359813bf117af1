#include "ui/editor/row_preview.h"

#include <QJsonDocument>
#include <QRegularExpression>
#include <QTemporaryDir>

#include "base/files.h"
#include "hub/catalogue.h"
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/recipe_document.h"
#include "ui/editor/sample_view.h"
#include "ui/support/background.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr int kDebounceMilliseconds = 150;

}  // namespace

RowPreview::RowPreview(RecipeDocument* document)
    : document_(document),
      call_(document),
      title_(label(tr("Loss mask"), "heading")),
      note_(paragraph({}, "muted")),
      banner_(new Banner("maskBanner")),
      sample_(new SampleView("mask")) {
  setRole(this, "panel");
  note_->setObjectName("maskNote");
  note_->setAlignment(Qt::AlignTop);
  sample_->hide();
  sample_->setMinimumHeight(100);
  sample_->startAtEnd();  // That is where the reply is.
  auto* parts = column({title_, banner_, note_, sample_}, {kMargin, kGap, kMargin, kGap}, 6);
  parts->setStretch(2, 1);
  parts->setStretch(3, 1);
  setLayout(parts);

  debounce_.setSingleShot(true);
  debounce_.setInterval(kDebounceMilliseconds);
  connect(&debounce_, &QTimer::timeout, this, &RowPreview::load);
  connect(document, &RecipeDocument::changed, this, &RowPreview::follow);
  connect(&call_, &RecipeCall::failed, this, &RowPreview::showError);
  connect(&call_, &RecipeCall::progressed, this, [this](const QString& line) { note_->setText(line); });
  connect(&call_, &RecipeCall::succeeded, this, [this](const QString& output) {
    sample_->setEnabled(true);
    banner_->hide();
    note_->hide();
    sample_->show();
    layout()->activate();
    sample_->showSample(QJsonDocument::fromJson(output.toUtf8()).object());
    emit shown();
  });
}

void RowPreview::showRow(const Json& row, int number) {
  row_ = row;
  number_ = number;
  follow();
}

void RowPreview::retry() {
  if (!std::exchange(needsDownload_, false)) return;
  loaded_.clear();
  follow();
}

void RowPreview::showEvent(QShowEvent*) { follow(); }

void RowPreview::hideEvent(QHideEvent*) {
  if (call_.isBusy() || debounce_.isActive()) loaded_.clear();
  debounce_.stop();
  call_.cancel();
}

QString RowPreview::signature() const {
  const auto affectsTokens = [](const Setting& setting) {
    return setting.key == "task" || setting.key == "objective.rewards" || setting.section() == "model" ||
           setting.section() == "data";
  };
  const RecipeDraft* draft = document_->draft();
  return draft->disabledReason() +
         QString::fromStdString(json_line(row_) + recipe_to_yaml(draft->recipe(), affectsTokens));
}

void RowPreview::follow() {
  const bool isRow = has_chat_rows(document_->draft()->recipe().task) && !row_.is_null();
  const QString title = document_->draft()->recipe().task == Task::kGrpo ? tr("Prompt") : tr("Loss mask");
  title_->setText(isRow ? tr("%1 of row %2").arg(title).arg(number_) : title);
  if (!isVisible() || signature() == loaded_) return;
  loaded_ = signature();
  needsDownload_ = false;
  call_.cancel();
  debounce_.stop();
  if (row_.is_null() || !document_->draft()->disabledReason().isEmpty()) {
    showNote(tr("A row appears here as the model sees it."));
    return;
  }
  sample_->setEnabled(false);
  if (sample_->isHidden()) showNote(tr("Tokenizing…"));
  debounce_.start();
}

void RowPreview::load() {
  const Recipe& recipe = document_->draft()->recipe();
  QStringList options = {"--sample", "1", "--json", "--details"};
  // A listed model's tokenizer is a small download. Any other name may be half typed.
  if (std::ranges::count(catalogue(), recipe.model.source, &KnownModel::name) == 0) options.append("--offline");
  if (!has_chat_rows(recipe.task)) {
    call_.start({.command = {"preview"}, .options = options, .isQuiet = true});
    return;
  }
  const auto write = [this, options, line = json_line(row_), wanted = loaded_]() -> Continuation {
    const auto folder = std::make_shared<QTemporaryDir>();
    if (!folder->isValid()) throw std::runtime_error(folder->errorString().toStdString());
    const QString file = folder->filePath("row.jsonl");
    replace_file(toPath(file), line + "\n", Durability::kCached);
    return [this, options, wanted, folder, file] {
      if (wanted != loaded_) return;
      folder_ = folder;
      const QStringList alone = {
          "data.train=" + file, "data.weights=", "data.validation=",      "data.validation_fraction=0",
          "data.encoding=auto", "data.exclude=", "data.on_bad_row=error", "data.drop_last=false",
          "eval.scorers=",      "eval.best=loss"};
      call_.start({.command = {"preview"}, .options = alone + options, .isQuiet = true});
    };
  };
  inBackground(this, write, [this](const UiError& error) { showError(error); });
}

void RowPreview::showError(const UiError& error) {
  static const QRegularExpression copy(R"(\S*/row\.jsonl(:1)?)");
  needsDownload_ = error.kind == ErrorKind::kNeedsDownload;
  if (needsDownload_) {
    showNote(tr("Click “Check” to download the model's tokenizer."));
  } else if (error.key.startsWith("model.")) {
    showNote(tr("The row appears here once the model can be opened."));
    document_->draft()->showExternalError(error);
  } else if (error.key.startsWith("objective.")) {
    showNote(tr("The row appears here once the error above is fixed."));
    document_->draft()->showExternalError(error);
  } else {
    showNote({});
    banner_->showFailure(error.text().replace(copy, tr("Row %1").arg(number_)));
  }
}

void RowPreview::showNote(const QString& note) {
  sample_->hide();
  banner_->hide();
  note_->setText(note);
  note_->show();
}

}  // namespace trainyard
