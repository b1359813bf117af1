#include "ui/widgets/rewards_editor.h"

#include <QAction>
#include <QComboBox>
#include <QFileDialog>
#include <QLineEdit>
#include <QMenu>
#include <QScopedValueRollback>

#include "base/json.h"
#include "ui/recipes/recipe_draft.h"
#include "ui/support/background.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

constexpr auto kRewardsKey = "objective.rewards";
constexpr auto kWeightsKey = "objective.reward_weights";
constexpr auto kCommand = "command:";

struct ScorerChoice {
  QString name;  ///< One that ends in a colon is followed by a pattern or a program.
  QString title;
  QString tip;
};

QList<ScorerChoice> scorerChoices() {
  return {{"exact", QObject::tr("Exact match"), QObject::tr("The completion is the reference.")},
          {"contains", QObject::tr("Contains"), QObject::tr("The completion contains the reference.")},
          {"number", QObject::tr("Number match"),
           QObject::tr("The last numbers of the completion and the reference agree.")},
          {"json", QObject::tr("JSON match"), QObject::tr("The completion is JSON that matches the reference.")},
          {"rouge_l", QObject::tr("ROUGE-L"),
           QObject::tr("Partial credit for the words that it shares with the reference.")},
          {"regex:", QObject::tr("Pattern"), QObject::tr("A regular expression matches the completion.")},
          {kCommand, QObject::tr("Program"),
           QObject::tr("A program of yours reads the completions and prints their scores.")}};
}

}  // namespace

class RewardLine : public QWidget {
 public:
  RewardLine()
      : kind(comboBox()),
        argument(new QLineEdit),
        weight(new QLineEdit),
        browse(argument->addAction(icon("open"), QLineEdit::TrailingPosition)),
        remove(command(this, "removeReward", RewardsEditor::tr("Remove this reward"), icon("close"))) {
    for (const ScorerChoice& choice : scorerChoices()) {
      kind->addItem(choice.title, choice.name);
      kind->setItemData(kind->count() - 1, choice.tip, Qt::ToolTipRole);
    }
    kind->setAccessibleName(RewardsEditor::tr("Reward"));
    kind->setPlaceholderText(RewardsEditor::tr("Unknown"));
    kind->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    weight->setAccessibleName(RewardsEditor::tr("Weight"));
    weight->setToolTip(RewardsEditor::tr("The reward's weight. A negative weight is a penalty."));
    weight->setPlaceholderText("1");
    weight->setFixedWidth(52);
    browse->setText(RewardsEditor::tr("Browse for the program…"));
    auto* top = row({kind, label("×", "muted"), weight, iconButton(remove)}, {}, 4);
    top->setStretch(0, 1);
    setLayout(column({top, argument}, {}, 3));
  }

  /// An unknown scorer is kept as it is written, so that its error can be read and fixed.
  void setScorer(const QString& name) {
    const qsizetype colon = name.indexOf(':');
    kind->setCurrentIndex(kind->findData(colon < 0 ? name : name.left(colon + 1)));
    const QString rest = name.mid(kind->currentData().toString().size());
    if (argument->text() != rest) argument->setText(rest);
    showArgument();
  }

  [[nodiscard]] QString scorer() const {
    return kind->currentData().toString() + (hasArgument() ? argument->text() : "");
  }

  void setNumber(qsizetype number) const {
    kind->setObjectName(QString("rewardKind%1").arg(number));
    argument->setObjectName(QString("rewardArgument%1").arg(number));
    weight->setObjectName(QString("rewardWeight%1").arg(number));
  }

  void showArgument() {
    const bool isProgram = kind->currentData() == kCommand;
    argument->setVisible(hasArgument());
    argument->setPlaceholderText(isProgram ? RewardsEditor::tr("The program's path")
                                           : RewardsEditor::tr("A regular expression"));
    argument->setAccessibleName(argument->placeholderText());
    browse->setVisible(isProgram);
  }

  QComboBox* kind;
  QLineEdit* argument;
  QLineEdit* weight;
  QAction* browse;
  QAction* remove;

 private:
  [[nodiscard]] bool hasArgument() const {
    return kind->currentIndex() < 0 || kind->currentData().toString().endsWith(':');
  }
};

RewardsEditor::RewardsEditor(RecipeDraft* draft) : draft_(draft), layout_(column({}, {}, 6)) {
  QAction* add = command(this, "addReward", tr("Add a reward"), icon("down"));
  QToolButton* addButton = button(add, "offer");
  layout_->addLayout(row({addButton, kStretch}, {0, 2, 0, 2}));
  setLayout(layout_);
  setFocusProxy(addButton);
  connect(add, &QAction::triggered, this, [this, addButton] {
    QMenu* menu = popupMenu(this);
    for (const ScorerChoice& choice : scorerChoices()) {
      QAction* action = menu->addAction(choice.title);
      action->setObjectName("reward " + choice.name);
      action->setToolTip(choice.tip);
      connect(action, &QAction::triggered, this, [this, name = choice.name] {
        RewardLine* line = addLine();
        line->setScorer(name);
        if (name.endsWith(':')) line->argument->setFocus();
        commit(false);
      });
    }
    menu->popup(addButton->mapToGlobal(addButton->rect().bottomLeft()));
  });
  connect(draft, &RecipeDraft::changed, this, &RewardsEditor::follow);
  follow();
}

RewardLine* RewardsEditor::addLine() {
  auto* line = new RewardLine;
  layout_->insertWidget(static_cast<int>(lines_.size()), line);
  lines_.append(line);
  line->setNumber(lines_.size());
  connect(line->kind, &QComboBox::activated, this, [this, line] {
    line->showArgument();
    commit(false);
  });
  for (QLineEdit* field : {line->argument, line->weight})
    connect(field, &QLineEdit::textEdited, this, [this] { commit(true); });
  connect(line->browse, &QAction::triggered, this, [this, line] {
    const QString file = QFileDialog::getOpenFileName(this, tr("Choose the reward program"), fromPath(draft_->base()));
    if (file.isEmpty()) return;
    line->argument->setText(file);
    commit(false);
  });
  connect(line->remove, &QAction::triggered, this, [this, line] {
    removeLine(line);
    commit(false);
  });
  return line;
}

void RewardsEditor::removeLine(RewardLine* line) {
  lines_.removeOne(line);
  layout_->removeWidget(line);
  line->hide();
  line->deleteLater();
  for (qsizetype i = 0; i < lines_.size(); ++i) lines_[i]->setNumber(i + 1);
}

void RewardsEditor::commit(bool isKeystroke) {
  Json rewards = Json::array();
  Json weights = Json::array();
  for (const RewardLine* line : std::as_const(lines_)) {
    const QString weight = line->weight->text().trimmed();
    rewards.push_back(line->scorer().toStdString());
    weights.push_back(weight.isEmpty() ? "1" : weight.toStdString());
  }
  QList<std::pair<QString, QString>> changes = {{kRewardsKey, QString::fromStdString(json_line(rewards))}};
  if (!std::ranges::all_of(weights, [](const Json& weight) { return weight == "1"; })) {
    changes.emplaceBack(kWeightsKey, QString::fromStdString(json_line(weights)));
  } else if (draft_->isSet(kWeightsKey)) {
    changes.emplaceBack(kWeightsKey, "[]");
  }
  const QScopedValueRollback guard(isCommitting_, true);
  draft_->editAll(changes, isKeystroke ? kRewardsKey : "");
}

void RewardsEditor::follow() {
  // Text that the draft has refused stays in its field until an edit or an undo clears the error.
  const QString now =
      draft_->isRejected(kRewardsKey) ? QString() : draft_->text(kRewardsKey) + "\n" + draft_->text(kWeightsKey);
  if (std::exchange(shown_, now) == now || isCommitting_ || now.isEmpty()) return;
  const ObjectiveSettings& objective = draft_->recipe().objective;
  while (lines_.size() > std::ssize(objective.rewards)) removeLine(lines_.last());
  for (qsizetype i = 0; i < std::ssize(objective.rewards); ++i) {
    RewardLine* line = i < lines_.size() ? lines_[i] : addLine();
    const double weight = i < std::ssize(objective.reward_weights) ? objective.reward_weights[i] : 1;
    line->setScorer(QString::fromStdString(objective.rewards[i]));
    line->weight->setText(QString::number(weight, 'g', QLocale::FloatingPointShortest));
  }
}

}  // namespace trainyard
