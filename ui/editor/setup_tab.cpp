#include "ui/editor/setup_tab.h"

#include <QAction>
#include <QComboBox>
#include <QHeaderView>
#include <QScrollArea>
#include <QTableView>

#include "base/error.h"
#include "data/hold_out.h"
#include "recipe/settings.h"
#include "recipe/values.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/column_picker.h"
#include "ui/editor/data_recipe.h"
#include "ui/editor/live_plan.h"
#include "ui/editor/model_panel.h"
#include "ui/editor/recipe_document.h"
#include "ui/editor/row_preview.h"
#include "ui/editor/row_words.h"
#include "ui/models/table_model.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/widgets/banner.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

constexpr int kRowHeight = 26;

QList<Row> displayRows(const DataTable& table) {
  constexpr qsizetype kMaxChars = 200;
  QList<Row> rows;
  for (const Json& cells : table.rows) {
    Row shown{.key = QString::number(rows.size())};
    for (const QString& column : table.columns)
      shown.cells.append(cellText(cells, column).left(kMaxChars).simplified());
    rows.append(shown);
  }
  return rows;
}

/// Short columns get the width that they need, and long ones share the rest.
void sizeColumns(QTableView* view, const QList<Row>& rows, const QStringList& titles) {
  constexpr int kPadding = 30;
  constexpr int kLongWidth = 150;
  constexpr qsizetype kMaxStretched = 4;
  for (int i = 0; i < titles.size(); ++i) {
    int width = view->fontMetrics().horizontalAdvance(titles[i].left(40));
    for (const Row& each : rows.first(std::min<qsizetype>(rows.size(), 20))) {
      width = std::max(width, view->fontMetrics().horizontalAdvance(each.cells[i].left(40)));
    }
    const bool stretches = width > kLongWidth && titles.size() <= kMaxStretched;
    view->horizontalHeader()->setSectionResizeMode(i, stretches ? QHeaderView::Stretch : QHeaderView::Interactive);
    if (!stretches) view->setColumnWidth(i, std::min(width, kLongWidth) + kPadding);
  }
}

}  // namespace

SetupTab::SetupTab(RecipeDocument* document, LivePlan* plan)
    : draft_(document->draft()),
      plan_(plan),
      title_(new ElidedLabel("heading")),
      size_(label({}, "caption")),
      banner_(new Banner("tableBanner")),
      rows_(new TableModel({}, this)),
      view_(table(rows_, "dataRows")),
      encoding_(comboBox()),
      encodingRow_(frame("", formRow(tr("Encoding (not UTF-8)"), row({encoding_})))),
      formatNote_(paragraph({}, "muted")),
      chooseColumns_(command(this, "chooseColumns", tr("Choose columns"))),
      formatRow_(frame("", row({formatNote_, button(chooseColumns_, "textOnly")}))),
      task_(comboBox()),
      taskRow_(frame("", formRow(tr("Task"), row({task_})))),
      prompt_(new ColumnPicker("prompt", tr("Prompt"), tr("What the model is given"), &table_)),
      response_(new ColumnPicker("response", tr("Response"), tr("None: plain text"), &table_)),
      chosen_(new ColumnPicker("chosen", tr("Chosen"), tr("The better reply"), &table_)),
      rejected_(new ColumnPicker("rejected", tr("Rejected"), tr("The worse reply"), &table_)),
      label_(new ColumnPicker("label", tr("Label"), tr("True for a good reply"), &table_)),
      system_(new ColumnPicker("system", tr("System prompt"), tr("A column or any text"), &table_)),
      ignored_(new ColumnPicker("ignored", tr("Ignore"), tr("No column"), &table_, ColumnPicker::Kind::kNames)),
      teacher_(new SettingField(find_setting("objective.teacher"), draft_)),
      rewards_(new SettingField(find_setting("objective.rewards"), draft_)),
      badRows_(new SettingField(find_setting("data.on_bad_row"), draft_)),
      split_(new SettingField(find_setting("data.validation_fraction"), draft_)),
      heldOut_(label({}, "muted")),
      preview_(new RowPreview(document)) {
  auto* panels = column({makeDataPanel(), preview_}, {}, kGap);
  panels->setStretch(0, 3);
  panels->setStretch(1, 2);
  setLayout(column({scrolled(panels)}));
  connectControls();
}

QWidget* SetupTab::makeDataPanel() {
  size_->setObjectName("dataSize");
  formatNote_->setObjectName("dataFormat");
  heldOut_->setObjectName("heldOut");
  split_->append(heldOut_);
  view_->setAccessibleName(tr("The first rows of the data"));
  view_->verticalHeader()->setDefaultSectionSize(kRowHeight);
  view_->horizontalHeader()->setStretchLastSection(true);
  view_->horizontalHeader()->setTextElideMode(Qt::ElideRight);
  view_->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  view_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  view_->setMinimumHeight(11 * kRowHeight / 2);
  encoding_->setObjectName("encoding");
  encoding_->setAccessibleName(tr("Encoding"));
  encoding_->setPlaceholderText(tr("Choose the one that reads correctly"));
  encoding_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  task_->setObjectName("setupTask");
  task_->setAccessibleName(tr("Task"));
  task_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  ModelPanel::offerBeside(teacher_, draft_, ModelPanel::Purpose::kTeacher);
  qobject_cast<QBoxLayout*>(formatRow_->layout())->setStretch(0, 1);
  auto* heading = row({title_, size_});
  heading->setStretch(0, 1);
  // A layout with wrapping labels counts an Ignored widget as 0 high, unless it has a layout of its own.
  auto* layout = column({heading, banner_, column({view_}), encodingRow_, formatRow_, taskRow_, prompt_, response_,
                         chosen_, rejected_, label_, system_, ignored_, teacher_, rewards_, badRows_, split_},
                        {kMargin, kGap, kMargin, kGap}, 5);
  layout->setStretch(2, 1);
  layout->insertSpacing(3, 4);
  return frame("panel", layout);
}

void SetupTab::connectControls() {
  connect(draft_, &RecipeDraft::changed, this, &SetupTab::follow);
  for (ColumnPicker* picker : {prompt_, response_, system_, ignored_, chosen_, rejected_, label_}) {
    connect(picker, &ColumnPicker::edited, this, [this, picker] {
      editRoles({prompt_->value(), response_->value(), system_->value(), ignored_->value(), chosen_->value(),
                 rejected_->value(), label_->value()},
                picker->objectName());
    });
  }
  connect(chooseColumns_, &QAction::triggered, this, [this] {
    PickedColumns roles = guessRoles(table_);
    if (roles.isAutomatic()) roles.prompt = table_.columns.first();
    if (roles.system.isEmpty()) roles.system = system_->value();
    useGuess(roles);
  });
  connect(task_, &QComboBox::activated, this, [this](int index) {
    edit(withTask(draft_->recipe(), static_cast<Task>(task_->itemData(index).toInt()), table_));
    refresh();  // Without a response, sft stays pretrain.
  });
  connect(encoding_, &QComboBox::activated, this,
          [this](int index) { draft_->editAll({{"data.encoding", encoding_->itemData(index).toString()}}); });
  connect(view_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& index) {
    if (index.isValid()) preview_->showRow(table_.rows.at(index.row()), index.row() + 1);
  });
  // Either of the two may have downloaded what the other one lacked.
  connect(preview_, &RowPreview::shown, this, [this] {
    if (plan_->needsDownload()) plan_->forget();
  });
  connect(plan_, &LivePlan::changed, this, [this] {
    if (plan_->isCurrent()) preview_->retry();
    const bool isEncodingChosen = table_.encodings.isEmpty() || encoding_->currentIndex() >= 0;
    hasBadRows_ = hasBadRows_ || (plan_->error().kind == ErrorKind::kBadFile && isEncodingChosen);
    refresh();
  });
}

void SetupTab::reset() {
  loaded_.clear();
  hasBadRows_ = false;
  showTable({});
  follow();
}

void SetupTab::showEvent(QShowEvent*) { follow(); }

void SetupTab::follow() {
  refresh();
  Recipe recipe = draft_->recipe();
  const auto affectsTable = [](const Setting& setting) {
    return setting.key == "data.train" || setting.key == "data.encoding" || setting.key == "data.delimiter";
  };
  const QString signature = QString::fromStdString(recipe_to_yaml(recipe, affectsTable));
  if (!isVisible() || std::exchange(loaded_, signature) == signature) return;
  title_->setText(recipe.data.train.empty() ? tr("No data") : fromPath(recipe.data.train.front().filename()));
  size_->setText(tr("Reading…"));
  const auto read = [this, recipe, signature, base = draft_->base()]() mutable -> Continuation {
    if (recipe.data.train.empty()) throw InputError(tr("Choose the training data in Settings.").toStdString());
    for (std::filesystem::path& path : recipe.data.train) path = resolve_path(path, base);
    return [this, signature, table = readDataTable(recipe)] {
      if (signature == loaded_) showTable(table);
    };
  };
  inBackground(this, read, [this, signature](const UiError& error) {
    if (signature != loaded_) return;
    showTable({});
    banner_->showFailure(error.text());
  });
}

void SetupTab::showTable(DataTable table) {
  const QStringList before = table_.columns;
  const bool wasGuessed = !table_.rows.empty() && rolesOf(draft_->recipe()).prompt == guessRoles(table_).prompt &&
                          rolesOf(draft_->recipe()).response == guessRoles(table_).response;
  view_->selectionModel()->clear();
  table_ = std::move(table);
  format_ = recognisedFormat(table_);
  banner_->hide();
  QList<Column> columns;
  for (const QString& name : std::as_const(table_.columns)) columns.append({name.simplified()});
  const QList<Row> rows = displayRows(table_);
  rows_->setRows({});
  rows_->setColumns(columns);
  rows_->setRows(rows);
  sizeColumns(view_, rows, table_.columns);
  const QString count = table_.isEstimate      ? tr("about %1 rows").arg(countText(table_.rowCount))
                        : table_.rowCount == 1 ? tr("1 row")
                                               : tr("%1 rows").arg(table_.rowCount);
  size_->setText(rows.isEmpty() ? QString() : count);
  showEncodings();
  preview_->showRow({}, 0);
  view_->selectRow(0);
  // Another encoding or delimiter can rename the columns.
  if (wasGuessed && !rows.isEmpty() && before != table_.columns && format_ == TableFormat::kUnknown) {
    useGuess(guessRoles(table_));
  }
  refresh();
  emit tableChanged();
}

void SetupTab::showEncodings() {
  encoding_->clear();
  for (const EncodingChoice& choice : std::as_const(table_.encodings)) {
    encoding_->addItem(joinWithDots({choice.name, choice.excerpt}), choice.name);
  }
}

void SetupTab::editRoles(const PickedColumns& roles, const QString& mergeKey) {
  edit(withRoles(draft_->recipe(), roles, table_), mergeKey);
}

void SetupTab::useGuess(const PickedColumns& roles) {
  // Plain text becomes sft if the guess has a response.
  const Task task = draft_->recipe().task;
  editRoles(rolesForTask(is_supervised(task) ? Task::kSft : task, roles, table_));
}

void SetupTab::edit(const Recipe& changed, const QString& mergeKey) {
  QList<std::pair<QString, QString>> changes;
  for (const Setting& setting : settings()) {
    const std::string value = get_setting(changed, setting.key);
    if (value == get_setting(draft_->recipe(), setting.key)) continue;
    changes.emplaceBack(QString::fromStdString(setting.key), QString::fromStdString(value));
  }
  draft_->editAll(changes, mergeKey);
}

void SetupTab::showTasks(TableFormat format) {
  const Task current = draft_->recipe().task;
  QList<Task> tasks = tasksFor(format);
  if (!tasks.contains(current)) tasks.append(current);
  // Refilling would close an open list.
  if (std::exchange(listedTasks_, tasks) != tasks) {
    task_->clear();
    for (const Task task : std::as_const(tasks)) task_->addItem(taskText(task), static_cast<int>(task));
  }
  task_->setCurrentIndex(static_cast<int>(tasks.indexOf(current)));
  taskRow_->setVisible(!table_.rows.empty() && tasks != QList{Task::kPretrain});
}

void SetupTab::showPickers(bool picks) {
  const Task task = draft_->recipe().task;
  const PickedColumns roles = rolesOf(draft_->recipe());
  const bool hasRows = !table_.rows.empty();
  const bool isPair = row_kind(task) == RowKind::kPairs || (task == Task::kKto && roles.hasPair());
  // A role that is set stays in view even if the task cannot use it, so that it can be cleared.
  const auto show = [&](ColumnPicker* picker, const QString& value, bool isWanted) {
    picker->setValue(value);
    picker->setVisible(hasRows && (isWanted || !value.isEmpty()));
  };
  show(prompt_, roles.prompt, picks);
  show(response_, roles.response, picks && !isPair);
  show(chosen_, roles.chosen, picks && isPair);
  show(rejected_, roles.rejected, picks && isPair);
  show(label_, roles.label, picks && !isPair && task == Task::kKto);
  show(system_, roles.system, has_chat_rows(task));
  show(ignored_, roles.ignored, hasBadRows_);
  if (task == Task::kGrpo) {
    response_->setTitle(tr("Reference"), tr("What the rewards compare with"));
  } else {
    response_->setTitle(tr("Response"), is_supervised(task) ? tr("None: plain text") : tr("The reply"));
  }
}

void SetupTab::refresh() {
  const Recipe& recipe = draft_->recipe();
  const bool hasRows = !table_.rows.empty();
  const bool isEditing =
      std::ranges::any_of(std::array{prompt_, response_, chosen_, rejected_, label_},
                          [this](const ColumnPicker* picker) { return picker->isAncestorOf(focusWidget()); });
  const bool picks = hasRows && (!rolesOf(recipe).isAutomatic() || format_ == TableFormat::kUnknown ||
                                 (isEditing && prompt_->isVisible()));
  showTasks(picks ? TableFormat::kUnknown : format_);
  showPickers(picks);
  formatNote_->setText(formatText(format_, recipe.task));
  formatRow_->setVisible(hasRows && !picks);
  teacher_->setWanted(hasRows && recipe.task == Task::kDistill);
  rewards_->setWanted(hasRows && recipe.task == Task::kGrpo);
  badRows_->setWanted(hasRows && (hasBadRows_ || recipe.data.on_bad_row != BadRowPolicy::kError));
  split_->setWanted(hasRows);

  encodingRow_->setVisible(encoding_->count() > 0);
  const QString encoding = draft_->text("data.encoding");
  encoding_->setCurrentIndex(encoding_->findData(encoding));
  setStyleProperty(encoding_, "invalid", encoding == "auto");

  const double fraction = recipe.data.validation_fraction;
  const qint64 held = fraction > 0 && hasRows ? HoldOut(table_.rowCount, fraction).held() : 0;
  heldOut_->setText(held == 0                     ? tr("none held out")
                    : !has_chat_rows(recipe.task) ? tr("of the text")
                    : table_.isEstimate           ? tr("about %1 rows").arg(countText(held))
                                                  : tr("%1 of %2 rows").arg(held).arg(table_.rowCount));
}

}  // namespace trainyard
