#include "ui/widgets/sampling_form.h"

#include <QLineEdit>
#include <cmath>

#include "ui/widgets/parts.h"

namespace trainyard {
namespace {

bool isCount(double value) { return value >= 0 && value == std::floor(value) && value < 1e15; }

}  // namespace

std::optional<double> SamplingForm::Field::value() const {
  bool isNumber = false;
  const double number = edit->text().replace(',', '.').toDouble(&isNumber);
  return isNumber && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

bool SamplingForm::Field::isInvalid() const {
  return !edit->text().trimmed().isEmpty() && !(value() && accepts(*value()));
}

SamplingForm::SamplingForm()
    : system_(new QLineEdit), systemRow_(frame("", column({label(tr("System message"), "caption"), system_}, {}, 3))) {
  const QString nonNegativeInteger = tr("a non-negative integer");
  const QString defaultText = tr("default");
  // Greedy by default, so that two replies differ because of training and not because of sampling.
  auto* numbers = row({
      makeField({"temperature", tr("Temperature"), tr("a non-negative number"), [](double x) { return x >= 0; }}, "0",
                defaultText),
      makeField({"top-p", tr("Top-p"), tr("a number from 0 to 1"), [](double x) { return x >= 0 && x <= 1; }}, {},
                defaultText),
      makeField({"top-k", tr("Top-k"), nonNegativeInteger, isCount}, {}, defaultText),
      makeField(
          {"repetition-penalty", tr("Repetition penalty"), tr("a number above 0"), [](double x) { return x > 0; }}, {},
          defaultText),
      makeField({"max-new-tokens", tr("Max new tokens"), nonNegativeInteger, isCount}, "512", defaultText),
      makeField({"seed", tr("Seed"), nonNegativeInteger, isCount}, {}, tr("random")),
  });
  system_->setObjectName("system");
  system_->setAccessibleName(tr("System message"));
  system_->setPlaceholderText(tr("The chat template's default"));
  connect(system_, &QLineEdit::textChanged, this, &SamplingForm::changed);
  setLayout(column({numbers, systemRow_}));
}

QLayout* SamplingForm::makeField(Field field, const QString& initial, const QString& placeholder) {
  field.edit = new QLineEdit(initial);
  field.edit->setObjectName(field.option);
  field.edit->setAccessibleName(field.title);
  field.edit->setPlaceholderText(placeholder);
  connect(field.edit, &QLineEdit::textChanged, this, [this, field] {
    setStyleProperty(field.edit, "invalid", field.isInvalid());
    emit changed();
  });
  fields_.append(field);
  return column({label(field.title, "caption"), field.edit}, {}, 3);
}

void SamplingForm::setChat(bool isChat) { systemRow_->setVisible(isChat); }

QStringList SamplingForm::options() const {
  QStringList options;
  for (const Field& field : fields_) {
    if (const auto value = field.value()) options << "--" + field.option << QString::number(*value, 'g', 15);
  }
  if (!systemRow_->isHidden() && !system_->text().isEmpty()) options << "--system" << system_->text();
  return options;
}

QString SamplingForm::disabledReason() const {
  const auto bad = std::ranges::find_if(fields_, &Field::isInvalid);
  return bad == fields_.end() ? QString() : tr("%1 must be %2.").arg(bad->title, bad->expected);
}

}  // namespace trainyard
