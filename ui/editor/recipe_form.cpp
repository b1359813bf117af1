#include "ui/editor/recipe_form.h"

#include <QAction>
#include <QApplication>
#include <QLineEdit>
#include <QScrollArea>
#include <QTimer>

#include <QScrollBar>
#include "recipe/search.h"
#include "recipe/settings.h"
#include "ui/editor/gpu_picker.h"
#include "ui/editor/model_panel.h"
#include "ui/recipes/recipe_draft.h"
#include "ui/support/format.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

QString panelTitle(const Setting& setting) {
  static const QHash<QString, QString> titles = {{"", RecipeForm::tr("Run")},
                                                 {"train", RecipeForm::tr("Training")},
                                                 {"schedule", RecipeForm::tr("Learning rate schedule")},
                                                 {"parallel", RecipeForm::tr("Hardware")},
                                                 {"checkpoint", RecipeForm::tr("Checkpoints")},
                                                 {"eval", RecipeForm::tr("Evaluation")},
                                                 {"generate", RecipeForm::tr("Sample generation")},
                                                 {"deepspeed", "DeepSpeed"}};
  return titles.value(QString::fromStdString(setting.section()), capitalized(setting.section()));
}

/// Makes the Tab key follow the layout instead of the order in which its widgets were built. Returns the last of them.
QWidget* setTabOrderOf(const QLayout* layout, QWidget* previous) {
  for (int i = 0; layout != nullptr && i < layout->count(); ++i) {
    QLayoutItem* item = layout->itemAt(i);
    QWidget* widget = item->widget();
    if (widget != nullptr && (widget->focusPolicy() & Qt::TabFocus) != 0) {
      if (previous != nullptr) QWidget::setTabOrder(previous, widget);
      previous = widget;
    } else {
      previous = setTabOrderOf(widget == nullptr ? item->layout() : widget->layout(), previous);
    }
  }
  return previous;
}

}  // namespace

RecipeForm::RecipeForm(RecipeDraft* draft)
    : draft_(draft),
      search_(new QLineEdit),
      more_(command(this, "moreSettings", tr("Show all"))),
      tools_(frame("", row({search_, button(more_, "chip")}, {}, 6))),
      picker_(new GpuPicker(draft)),
      searchNote_(paragraph({}, "muted")),
      help_(paragraph(tr("Select a field to see its help."), "caption")) {
  auto* page = column({}, {0, 0, 2, 0}, kGap);
  for (const Setting& setting : settings()) {
    const QString title = panelTitle(setting);
    if (panels_.contains(title)) continue;
    panels_[title] = frame("panel", column({label(title, "heading")}, {kMargin, kGap, kMargin, kGap}, 6));
    page->addWidget(panels_[title]);
    if (setting.section() == "parallel") panels_[title]->layout()->addWidget(picker_);
  }
  page->addWidget(searchNote_);
  page->addStretch(1);
  area_ = scrolled(page);
  area_->setObjectName("settingsArea");
  searchNote_->setObjectName("searchNote");
  help_->setFixedHeight(52);
  help_->setAlignment(Qt::AlignBottom);
  setLayout(column({area_, row({help_}, {4, 0, kGap, 0})}, {}, 0));

  search_->setObjectName("settingSearch");
  search_->setAccessibleName(tr("Find a setting"));
  search_->setPlaceholderText(tr("Find a setting"));
  search_->setMaximumWidth(220);
  more_->setCheckable(true);
  connect(search_, &QLineEdit::textChanged, this, &RecipeForm::refresh);
  connect(more_, &QAction::toggled, this, &RecipeForm::refresh);
  connect(picker_, &GpuPicker::deviceChanged, this, &RecipeForm::refresh, Qt::QueuedConnection);
  connect(command(this, "findSetting", tr("Find a setting"), {}, QKeySequence::Find), &QAction::triggered, this,
          [this] { search_->setFocus(Qt::ShortcutFocusReason); });
  // Queued, so that it comes after every field's own refresh.
  connect(draft, &RecipeDraft::changed, this, &RecipeForm::refresh, Qt::QueuedConnection);
  connect(qApp, &QApplication::focusChanged, help_, [help = help_](QWidget*, QWidget* now) {
    if (const SettingField* field = SettingField::around(now)) help->setText(field->help());
  });
  picker_->detect();
}

void RecipeForm::reset() {
  kept_.clear();
  search_->clear();
  more_->setChecked(false);
  refresh();
  area_->verticalScrollBar()->setValue(0);
}

bool RecipeForm::isInFirstForm(const Setting& setting) const {
  const QString key = QString::fromStdString(setting.key);
  const bool isLayout = key == "parallel.ranks" || key == "parallel.zero";
  return setting.basic || kept_.contains(key) || (isLayout && picker_->isOnGpus());
}

SettingField* RecipeForm::addField(const Setting& setting) {
  auto* field = new SettingField(setting, draft_);
  field->showWithoutEffect();
  fields_[QString::fromStdString(setting.key)] = field;
  // Keep the table's order.
  auto* layout = qobject_cast<QBoxLayout*>(panels_[panelTitle(setting)]->layout());
  int place = layout->count();
  for (const Setting& later : std::span(&setting + 1, std::to_address(settings().end()))) {
    const QWidget* other = fields_.value(QString::fromStdString(later.key));
    if (other != nullptr && layout->indexOf(other) >= 0) place = std::min(place, layout->indexOf(other));
  }
  layout->insertWidget(place, field);
  if (setting.key == "model.source") ModelPanel::offerBeside(field, draft_, ModelPanel::Purpose::kModel);
  if (setting.key == "objective.teacher") ModelPanel::offerBeside(field, draft_, ModelPanel::Purpose::kTeacher);
  return field;
}

void RecipeForm::refresh() {
  const std::string search = search_->text().trimmed().toStdString();
  const qsizetype built = fields_.size();
  QSet<QWidget*> shown;
  for (const Setting& setting : settings()) {
    const QString key = QString::fromStdString(setting.key);
    // The field of the rewards has their weights too.
    if ((draft_->isSet(key) && key != "objective.reward_weights") || !draft_->error(key).isEmpty()) kept_.insert(key);
    const bool isWanted =
        search.empty() ? more_->isChecked() || isInFirstForm(setting) : matches_search(setting, search);
    SettingField* field = isWanted && !fields_.contains(key) ? addField(setting) : fields_.value(key);
    if (field == nullptr) continue;
    field->setWanted(isWanted);
    if (!field->isHidden()) shown.insert(field->parentWidget());
  }
  picker_->setVisible(search.empty());
  if (search.empty()) shown.insert(picker_->parentWidget());
  for (QWidget* panel : std::as_const(panels_)) panel->setVisible(shown.contains(panel));
  if (fields_.size() > built) setTabOrderOf(area_->widget()->layout(), search_);
  showSearchNote(!shown.isEmpty());
}

/// A setting that does not apply to this recipe has no field, so a search explains when it applies.
void RecipeForm::showSearchNote(bool showsAny) {
  QStringList lines;
  if (const QString search = search_->text().trimmed(); !search.isEmpty()) {
    for (const Setting& setting : settings()) {
      if (setting.applies(draft_->recipe()) || !matches_search(setting, search.toStdString())) continue;
      lines.append(
          tr("%1 applies %2.").arg(QString::fromStdString(setting.key), QString::fromStdString(setting.condition)));
    }
    if (lines.isEmpty() && !showsAny) lines.append(tr("No setting matches. Try a single word, such as lr or memory."));
  }
  searchNote_->setText(lines.join('\n'));
  searchNote_->setVisible(!lines.isEmpty());
}

void RecipeForm::reveal(const QString& key) {
  kept_.insert(key);
  search_->clear();
  refresh();
  SettingField* field = fields_.value(key);
  field->editor()->setFocus();
  // Nested layouts need a few event loop iterations to place new fields.
  QTimer::singleShot(50, this, [this, field] { area_->ensureWidgetVisible(field, 0, 80); });
}

}  // namespace trainyard
