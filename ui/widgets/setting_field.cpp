#include "ui/widgets/setting_field.h"

#include <QAction>
#include <QCheckBox>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QScopedValueRollback>
#include <QTextBlock>

#include "recipe/settings.h"
#include "ui/recipes/recipe_draft.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/rewards_editor.h"

namespace trainyard {
namespace {

constexpr int kShortEditorWidth = 150;

bool isCheckBox(const Setting& setting) { return setting.type == SettingType::kBool && setting.automatic.empty(); }

bool isShort(const Setting& setting) {
  using enum SettingType;
  const SettingType type = setting.type;
  return type == kInteger || type == kNumber || type == kChoice || (type == kBool && !isCheckBox(setting));
}

bool namesFiles(const Setting& setting) {
  return setting.type == SettingType::kPath || setting.type == SettingType::kPathList ||
         (setting.type == SettingType::kSource && setting.choices.empty());
}

/// What an empty field means.
QString placeholderOf(const Setting& setting, const Recipe& recipe) {
  if (setting.key == "data.validation" && recipe.data.validation_fraction > 0) {
    return SettingField::tr("Held out by the split below");
  }
  if (setting.key == "data.columns") return SettingField::tr("Recognised from their names");
  const bool mayBeEmpty =
      setting.type == SettingType::kPathList || setting.type == SettingType::kTextMap || setting.may_be_empty;
  return mayBeEmpty ? SettingField::tr("None") : QString();
}

}  // namespace

SettingField::SettingField(const Setting& setting, RecipeDraft* draft)
    : setting_(setting),
      key_(QString::fromStdString(setting.key)),
      draft_(draft),
      editor_(makeEditor()),
      editing_(row({editor_}, {}, 4)),
      note_(paragraph({}, "error")) {
  const QString name = QString::fromStdString(setting.label);
  editor_->setObjectName(key_);
  editor_->setAccessibleName(name);
  note_->setObjectName(key_ + " note");

  if (namesFiles(setting)) append(makeBrowseButton());
  if (!setting.unit.empty()) append(label(QString::fromStdString(setting.unit), "muted"));
  if (isShort(setting)) editor_->setFixedWidth(kShortEditorWidth);
  auto* line = row({editing_}, {}, 0);
  if (isShort(setting) || isCheckBox(setting)) line->addStretch(1);
  setLayout(formRow(name, column({line, note_}, {}, 3)));
  setToolTip(plainToolTip(help()));

  connect(draft_, &RecipeDraft::changed, this, &SettingField::refresh);
}

void SettingField::setWanted(bool wanted) {
  isWanted_ = wanted;
  refresh();
}

void SettingField::setTitle(const QString& title) {
  layout()->itemAt(0)->layout()->itemAt(0)->widget()->setProperty("text", title);
}

void SettingField::append(QWidget* widget) {
  if (qobject_cast<QLabel*>(widget) != nullptr) editing_->addSpacing(4);
  editing_->addWidget(widget);
}

SettingField* SettingField::around(QWidget* widget) {
  for (; widget != nullptr && !widget->isWindow(); widget = widget->parentWidget()) {
    if (auto* field = qobject_cast<SettingField*>(widget)) return field;
  }
  return nullptr;
}

QString SettingField::help() const { return key_ + ": " + QString::fromStdString(setting_.help); }

QWidget* SettingField::makeEditor() {
  if (key_ == "objective.rewards") return new RewardsEditor(draft_);
  if (isCheckBox(setting_)) return makeCheckBox();
  if (setting_.type == SettingType::kBool) return makeChoice({setting_.automatic, "false", "true"});
  if (setting_.type == SettingType::kChoice) return makeChoice(setting_.choices);
  if (setting_.type == SettingType::kTextList && !setting_.comma_separated) return makeLines();
  return makeLine();
}

QWidget* SettingField::makeCheckBox() {
  auto* box = new QCheckBox;
  showValue_ = [this, box] { box->setChecked(draft_->text(key_) == "true"); };
  connect(box, &QCheckBox::toggled, this,
          [this](bool on) { edit([&] { draft_->edit(key_, on ? "true" : "false"); }); });
  return box;
}

QWidget* SettingField::makeChoice(const std::vector<std::string>& choices) {
  QComboBox* box = comboBox();
  for (const std::string& choice : choices) box->addItem(QString::fromStdString(choice));
  showValue_ = [this, box] { box->setCurrentText(draft_->text(key_)); };
  connect(box, &QComboBox::currentTextChanged, this,
          [this](const QString& text) { edit([&] { draft_->edit(key_, text); }); });
  return box;
}

QWidget* SettingField::makeLine() {
  auto* line = new QLineEdit;
  showValue_ = [this, line] {
    if (const QString text = draft_->text(key_); line->text() != text) line->setText(text);
  };
  connect(line, &QLineEdit::textEdited, this, [this](const QString& text) { edit([&] { draft_->edit(key_, text); }); });
  return line;
}

// Each paragraph is one item. Shift+Enter inserts a line separator, which becomes a newline in the item.
QWidget* SettingField::makeLines() {
  auto* lines = new QPlainTextEdit;
  setRole(lines, "field");
  lines->setPlaceholderText(tr("One per line"));
  lines->setTabChangesFocus(true);
  lines->setFixedHeight(76);
  showValue_ = [this, lines] {
    lines->setPlainText(draft_->items(key_).replaceInStrings(u"\n", QString(QChar::LineSeparator)).join('\n'));
  };
  connect(lines, &QPlainTextEdit::textChanged, this, [this, lines] {
    QStringList items = lines->document()->toRawText().split(QChar::ParagraphSeparator, Qt::SkipEmptyParts);
    edit([&] { draft_->editItems(key_, items.replaceInStrings(QString(QChar::LineSeparator), u"\n")); });
  });
  return lines;
}

QWidget* SettingField::makeBrowseButton() {
  QAction* action = command(this, key_ + " browse", tr("Browse for %1…").arg(editor_->accessibleName()), icon("open"));
  connect(action, &QAction::triggered, this, &SettingField::browse);
  return iconButton(action);
}

void SettingField::browse() {
  const QString title = QString::fromStdString(setting_.label);
  if (setting_.type == SettingType::kPathList) {
    const QStringList files = QFileDialog::getOpenFileNames(this, title, fromPath(draft_->base()));
    if (!files.isEmpty()) draft_->editItems(key_, files);
  } else if (setting_.type == SettingType::kPath && key_ != "output") {
    if (const QString file = QFileDialog::getOpenFileName(this, title); !file.isEmpty()) draft_->edit(key_, file);
  } else if (const QString folder = QFileDialog::getExistingDirectory(this, title); !folder.isEmpty()) {
    draft_->edit(key_, folder);
  }
}

void SettingField::edit(const std::function<void()>& change) {
  if (syncing_) return;
  const QScopedValueRollback guard(syncing_, true);
  change();
}

void SettingField::refresh() {
  const QString error = draft_->error(key_);
  const bool applies = setting_.applies(draft_->recipe());
  const bool isIdle = !applies && showsWithoutEffect_ && draft_->isSet(key_);
  setHidden(!isWanted_ || (!applies && !isIdle && error.isEmpty()));
  if (auto* line = qobject_cast<QLineEdit*>(editor_))
    line->setPlaceholderText(placeholderOf(setting_, draft_->recipe()));
  // Update the editor only if the value changed, or 1e-3 would turn into 0.001 while the user types.
  const bool isTyped = setting_.type != SettingType::kBool && setting_.type != SettingType::kChoice;
  const auto value = isTyped && draft_->isRejected(key_) ? std::nullopt : std::optional(draft_->text(key_));
  if (showValue_ && (!isTyped || (value && value != shown_))) {
    const QScopedValueRollback guard(syncing_, syncing_ && isTyped);
    edit(showValue_);
  }
  shown_ = value;
  const QString idle = tr("This has no effect here. It applies %1.").arg(QString::fromStdString(setting_.condition));
  note_->setText(windowText(error.isEmpty() && isIdle ? idle : error));
  note_->setVisible(!error.isEmpty() || isIdle);
  setRole(note_, error.isEmpty() ? "notice" : "error");
  setStyleProperty(editor_, "invalid", !error.isEmpty());
}

}  // namespace trainyard
