#include "ui/widgets/recipe_form.h"

#include <QAction>
#include <QApplication>
#include <QScrollArea>
#include <QTimer>

#include "recipe/settings.h"
#include "ui/models/recipe_draft.h"
#include "ui/theme/icons.h"
#include "ui/widgets/parts.h"
#include "ui/widgets/setting_field.h"

namespace trainyard {
namespace {

QLayout* addCard(QLayout* page, const QString& title) {
  QLayout* card = column({label(title, "heading")}, {kMargin, 14, kMargin, 14}, 8);
  page->addWidget(frame("card", card));
  return card;
}

}  // namespace

RecipeForm::RecipeForm(RecipeDraft* draft)
    : more_(command(this, "moreSettings", tr("More settings"), icon("right"))),
      advanced_(frame("", column({}, {}, kGap))),
      help_(paragraph(tr("Choose a field to read what it does."), "caption")) {
  auto* page = column({}, {0, 0, 2, 0}, kGap);
  addFields(draft, addCard(page, tr("Essentials")), advanced_->layout());
  page->addLayout(row({button(more_, "quiet"), kStretch}));
  page->addWidget(advanced_);
  page->addStretch(1);
  area_ = scrolled(page);
  help_->setFixedHeight(46);
  help_->setAlignment(Qt::AlignBottom);
  setLayout(column({area_, row({help_}, {4, 0, kGap, 0})}, {}, 0));

  advanced_->hide();
  more_->setCheckable(true);
  connect(more_, &QAction::toggled, this, [this](bool open) {
    advanced_->setVisible(open);
    more_->setIcon(icon(open ? "down" : "right"));
  });
  connect(draft, &RecipeDraft::blamed, this, &RecipeForm::reveal);
  connect(qApp, &QApplication::focusChanged, help_, [help = help_](QWidget*, QWidget* now) {
    const auto* field = now == nullptr ? nullptr : qobject_cast<SettingField*>(now->parentWidget());
    if (field != nullptr) help->setText(field->help());
  });
}

void RecipeForm::addFields(RecipeDraft* draft, QLayout* basic, QLayout* advanced) {
  QMap<QString, QLayout*> sections;
  for (const Setting& setting : settings()) {
    QLayout* card = basic;
    if (!setting.basic) {
      const QString section = QString::fromStdString(setting.section());
      if (!sections.contains(section))
        sections[section] = addCard(advanced, section.left(1).toUpper() + section.mid(1));
      card = sections[section];
    }
    auto* field = new SettingField(setting, draft);
    fields_[QString::fromStdString(setting.key)] = field;
    card->addWidget(field);
  }
}

void RecipeForm::reveal(const QString& key) {
  SettingField* field = fields_.value(key);
  if (advanced_->isAncestorOf(field)) more_->setChecked(true);
  field->editor()->setFocus();
  // Nested layouts take a few turns of the event loop to place what was folded away.
  QTimer::singleShot(50, this, [this, field] { area_->ensureWidgetVisible(field, 0, 80); });
}

}  // namespace trainyard
