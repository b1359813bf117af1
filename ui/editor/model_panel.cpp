#include "ui/editor/model_panel.h"

#include <QAction>
#include <QListView>
#include <QPainter>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>
#include <ranges>

#include <QDialog>
#include <QPushButton>
#include "recipe/settings.h"
#include "recipe/yaml/recipe_yaml.h"
#include "ui/editor/data_recipe.h"
#include "ui/models/table_model.h"
#include "ui/recipes/recipe_draft.h"
#include "ui/support/background.h"
#include "ui/support/format.h"
#include "ui/support/window_text.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

constexpr int kRowHeight = 44;
constexpr int kDebounceMilliseconds = 400;
enum Cell : std::uint8_t { kName, kAbout, kFitting };

/// Draws a model as its name over its size and licence, beside a badge for each method.
class ModelDelegate : public QStyledItemDelegate {
 public:
  ModelDelegate(QObject* parent, bool hasBadges) : QStyledItemDelegate(parent), hasBadges_(hasBadges) {}

  [[nodiscard]] QSize sizeHint(const QStyleOptionViewItem&, const QModelIndex&) const override {
    return {0, kRowHeight};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const auto cell = [&](Cell which) { return index.siblingAtColumn(which).data().toString(); };
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(Qt::NoPen);
    if (const bool isSelected = option.state.testFlag(QStyle::State_Selected);
        isSelected || option.state.testFlag(QStyle::State_MouseOver)) {
      painter->setBrush(color(isSelected ? ColorRole::kAccentTint : ColorRole::kHover));
      painter->drawRoundedRect(option.rect.adjusted(0, 1, -2, -1), 6, 6);
    }
    const QRect inner = option.rect.adjusted(8, 4, -8, -4);
    const QRect upper(inner.topLeft(), QSize(inner.width(), inner.height() / 2));
    QRect lower = upper.translated(0, upper.height());
    if (hasBadges_) lower.setRight(paintBadges(*painter, lower, cell(kFitting).split(", ")) - 4);
    paintText(*painter, upper, cell(kName), textFont(13, QFont::Medium), ColorRole::kText);
    paintText(*painter, lower, cell(kAbout), textFont(12), ColorRole::kMuted);
    painter->restore();
  }

 private:
  static void paintText(QPainter& painter, const QRect& box, const QString& text, const QFont& font, ColorRole role) {
    painter.setFont(font);
    painter.setPen(color(role));
    painter.drawText(box, Qt::AlignVCenter, painter.fontMetrics().elidedText(text, Qt::ElideMiddle, box.width()));
  }

  /// Returns the left edge of the badges. One that does not fit is struck out, so that colour is not the only sign.
  static int paintBadges(QPainter& painter, const QRect& line, const QStringList& fitting) {
    int right = line.right();
    for (const auto method : std::views::reverse(kMethods)) {
      const QString name = methodName(method);
      const bool fits = fitting.contains(name);
      QFont font = textFont(11, QFont::Medium);
      font.setStrikeOut(!fits);
      const int width = QFontMetrics(font).horizontalAdvance(name) + 12;
      const QRect badge(right - width, line.top(), width, line.height());
      painter.setPen(Qt::NoPen);
      painter.setBrush(color(ColorRole::kSuccess, fits ? 0.16 : 0));
      painter.drawRoundedRect(badge, 9, 9);
      painter.setFont(font);
      painter.setPen(color(fits ? ColorRole::kSuccess : ColorRole::kFaint));
      painter.drawText(badge, Qt::AlignCenter, name);
      right -= width + 3;
    }
    return right;
  }

  bool hasBadges_;
};

Row rowOf(const ModelChoice& model, bool isTeacher) {
  QStringList fitting;
  for (const Method method : model.fitting) fitting.append(methodName(method));
  const QString licence = model.licence.isEmpty() ? ModelPanel::tr("licence unknown") : model.licence;
  const QString download = bytesText(model.downloadBytes);
  const QString access = model.isCached ? ModelPanel::tr("downloaded") : model.isGated ? ModelPanel::tr("gated") : "";
  QStringList tip = {model.name, ModelPanel::tr("Licence: %1").arg(model.licence.isEmpty() ? "unknown" : licence),
                     fitting.isEmpty() ? ModelPanel::tr("It does not fit in this machine's memory.")
                                       : ModelPanel::tr("Fits in memory here: %1.").arg(fitting.join(", "))};
  if (isTeacher) tip.removeLast();
  const bool hasExperts = model.activeParameters < model.parameters;
  if (hasExperts) {
    tip.append(
        ModelPanel::tr("A mixture of experts: it needs the memory of %1 parameters, but each token uses only %2.")
            .arg(countText(model.parameters), countText(model.activeParameters)));
  }
  const QString size =
      hasExperts ? ModelPanel::tr("%1, %2 active").arg(countText(model.parameters), countText(model.activeParameters))
                 : countText(model.parameters);
  if (!model.isCached) tip.append(ModelPanel::tr("The first run downloads about %1.").arg(download));
  if (model.isGated) tip.append(ModelPanel::tr("Accept its licence on the Hugging Face Hub, and set HF_TOKEN."));
  return {.key = model.name,
          .cells = {model.name, joinWithDots({size, licence, access}), fitting.join(", ")},
          .tip = tip.join('\n')};
}

}  // namespace

ModelPanel::ModelPanel(RecipeDraft* draft, Purpose purpose)
    : draft_(draft),
      isTeacher_(purpose == Purpose::kTeacher),
      note_(new ElidedLabel("caption")),
      rows_(new TableModel({{tr("Model")}, {tr("Size and licence")}, {tr("Fits")}}, this)),
      view_(new QListView),
      from_(new SettingField(find_setting("model.from"), draft)) {
  setRole(this, "panel");
  note_->setObjectName("modelsNote");
  note_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  setRole(view_, "plain");
  view_->setObjectName("models");
  view_->setAccessibleName(tr("Models"));
  view_->setModel(rows_);
  view_->setItemDelegate(new ModelDelegate(view_, !isTeacher_));
  view_->setMouseTracking(true);
  view_->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
  view_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  view_->setMinimumHeight(5 * kRowHeight / 2);
  auto* name = new SettingField(find_setting(key()), draft);
  name->setTitle(tr("Hub name or folder"));
  name->setWanted(true);
  auto* heading = row({label(isTeacher_ ? tr("Teacher") : tr("Model"), "heading"), note_});
  heading->setStretch(1, 1);
  auto* layout = column({heading, column({view_}), name, from_}, {kMargin, kGap, kMargin, kGap}, 5);
  from_->setWanted(false);
  if (!isTeacher_) layout->addLayout(formRow(tr("Method"), row({makeMethods(), kStretch}, {0, 3, 0, 0})));
  layout->setStretch(1, 1);
  layout->insertSpacing(2, 4);
  setLayout(layout);

  debounce_.setSingleShot(true);
  connect(&debounce_, &QTimer::timeout, this, &ModelPanel::load);
  connect(draft, &RecipeDraft::changed, this, &ModelPanel::follow);
  connect(view_->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& now) {
    if (syncing_ || now.isEmpty()) return;
    const ModelChoice model = choices_.at(now.first().top());
    if (isTeacher_) {
      draft_->editAll({{key(), model.name}});
      return;
    }
    // Take the next lighter method that fits, if the current one does not.
    const Method current = methodOf(draft_->recipe());
    const auto method = std::ranges::lower_bound(model.fitting, current);
    choose(model.name, method == model.fitting.end() ? current : *method);
  });
}

void ModelPanel::offerBeside(SettingField* field, RecipeDraft* draft, Purpose purpose) {
  const bool isTeacher = purpose == Purpose::kTeacher;
  QAction* list = command(field, isTeacher ? "listTeachers" : "listModels", tr("List"));
  list->setToolTip(isTeacher ? tr("Choose from the known models")
                             : tr("Choose from the models that fit on this machine"));
  field->append(button(list, "textOnly"));
  connect(list, &QAction::triggered, field, [=] {
    auto* dialog = new QDialog(field);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(isTeacher ? tr("Choose a teacher") : tr("Choose a model"));
    auto* done = new QPushButton(tr("Done"));
    done->setObjectName("accept");
    done->setDefault(true);
    setRole(done, "primary");
    dialog->setLayout(column({new ModelPanel(draft, purpose), row({kStretch, done})}, kPageMargins, kGap));
    dialog->resize(560, 600);
    connect(done, &QPushButton::clicked, dialog, &QDialog::accept);
    dialog->open();
  });
}

QWidget* ModelPanel::makeMethods() {
  const QStringList tips = {tr("Trains every weight."), tr("Trains small adapters beside the frozen weights."),
                            tr("LoRA, with the frozen weights in 4 bits.")};
  auto* layout = row({}, {2, 2, 2, 2}, 2);
  for (const Method method : kMethods) {
    QAction* action = command(this, "method " + methodName(method), methodName(method));
    action->setCheckable(true);
    action->setToolTip(tips[methods_.size()]);
    connect(action, &QAction::triggered, this, [this, method] { choose(draft_->text("model.source"), method); });
    methods_.append(action);
    layout->addWidget(button(action, "segment"));
  }
  return frame("segments", layout);
}

void ModelPanel::setData(const DataTable* table) {
  data_ = table;
  follow();
}

void ModelPanel::showEvent(QShowEvent*) {
  loaded_.clear();  // A model may have been downloaded, or a GPU freed.
  follow();
}

qint64 ModelPanel::tokens() const { return plannedTokens(draft_->recipe(), data_ != nullptr ? *data_ : DataTable()); }

void ModelPanel::follow() {
  refresh();
  if (!isVisible()) return;
  const auto affectsMemory = [](const Setting& setting) {
    const std::string section = setting.section();
    return section == "train" || section == "parallel" || section == "optimizer" || setting.key == "task" ||
           setting.key == "objective.group_size" || setting.key == "objective.max_new_tokens";
  };
  const QString signature = QString::number(tokens()) + draft_->text("model.lora.rank") +
                            draft_->text("model.lora.dora") +
                            QString::fromStdString(recipe_to_yaml(draft_->recipe(), affectsMemory));
  if (std::exchange(loaded_, signature) == signature) return;
  note_->setText(tr("Planning what fits…"));
  debounce_.start(choices_.isEmpty() ? 0 : kDebounceMilliseconds);
}

void ModelPanel::load() {
  const auto plan = [this, recipe = draft_->recipe(), length = tokens(), wanted = loaded_,
                     isTeacher = isTeacher_]() -> Continuation {
    return [this, wanted, length,
            choices = isTeacher ? teacherChoices() : modelChoices(recipe, length, Hardware::detect())] {
      if (wanted != loaded_) return;
      showChoices(choices);
      note_->setText(isTeacher_ ? tr("It needs your model's tokenizer, so choose from the same family")
                                : tr("Green fits here, at about %1 tokens a sample").arg(length));
    };
  };
  inBackground(this, plan, [this](const UiError& error) { note_->setText(windowText(error.text())); });
}

void ModelPanel::showChoices(const QList<ModelChoice>& choices) {
  QList<Row> rows;
  for (const ModelChoice& model : choices) rows.append(rowOf(model, isTeacher_));
  {
    const QScopedValueRollback guard(syncing_, true);
    choices_ = choices;
    rows_->setRows(rows);
  }
  refresh();
}

void ModelPanel::choose(const QString& name, Method method) {
  const QList<std::pair<QString, QString>> wanted = {{"model.source", name},
                                                     {"model.lora", method == Method::kFull ? "false" : "true"},
                                                     {"model.quantize", method == Method::kQlora ? "nf4" : "none"}};
  QList<std::pair<QString, QString>> changes = wanted;
  if (name != draft_->text("model.source")) changes.emplaceBack("model.from", "auto");
  changes.removeIf([this](const auto& change) { return draft_->text(change.first) == change.second; });
  draft_->editAll(changes);
  refresh();
}

void ModelPanel::refresh() {
  const QScopedValueRollback guard(syncing_, true);
  // It must not vanish while its text is typed.
  from_->setWanted(!isTeacher_ && (draft_->isSet("model.from") || from_->editor()->hasFocus()));
  const QModelIndex index = rows_->indexOf(draft_->text(key()));
  if (!index.isValid()) {
    view_->clearSelection();
  } else if (!view_->selectionModel()->isSelected(index)) {
    view_->setCurrentIndex(index);
  }
  for (qsizetype i = 0; i < methods_.size(); ++i) methods_[i]->setChecked(kMethods.at(i) == methodOf(draft_->recipe()));
}

}  // namespace trainyard
