#include "ui/recipes/model_choices.h"

#include <QObject>
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "hub/catalogue.h"
#include "job/model_hardware.h"
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "model/parts/part.h"
#include "plan/fit.h"
#include "plan/layout_search.h"
#include "recipe/recipe.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

Decoder decoderOf(const KnownModel& model) {
  if (model.is_cached) return read_decoder(ModelConfig(model.name, model.config));
  return read_decoder(ModelConfig(model.name, preset_config(model.preset)).with(model.config));
}

void countParameters(const ModelSpec& spec, ModelChoice& choice) {
  for (const TensorSpec& tensor : spec.tensors) choice.parameters += tensor.elements();
  choice.activeParameters = choice.parameters;
  for (const ExpertsSpec* experts : parts_of<ExpertsSpec>(spec)) {
    const ExpertsPart& part = experts->part;
    const std::int64_t weightsOfOne = 3 * part.intermediate_size * spec.decoder().hidden_size;
    choice.activeParameters -= (part.num_experts - part.top_k) * weightsOfOne;
  }
}

bool fits(Recipe recipe, const Decoder& decoder, Method method, qint64 tokens, const Hardware& hardware) {
  constexpr std::int64_t kUsualBatch = 16;
  recipe.model.lora =
      method == Method::kFull ? std::nullopt : std::optional(recipe.model.lora.value_or(LoraSettings()));
  recipe.model.quantize = method == Method::kQlora ? Quantization::kNf4 : Quantization::kNone;
  if (recipe.train.batch_size == kAutomatic) recipe.train.batch_size = kUsualBatch;
  std::set<std::string> everyKey;
  for (const Setting& setting : settings()) everyKey.insert(setting.key);
  try {
    const ModelSpec spec = with_quantization(make_model_spec(decoder, recipe.model.lora), recipe.model.quantize);
    resolve_for_model(recipe, spec, hardware);
    Plan plan = make_fastest_plan(recipe, spec, Workload::assumed(recipe, tokens), hardware);
    // With every key fixed, the search only judges this plan.
    return find_fit(recipe, hardware, [&](const Recipe&) { return plan; }, everyKey).has_value();
  } catch (const InputError&) {
    return false;  // Such as more pipeline stages than the model has layers.
  }
}

QList<ModelChoice> listModels(const std::function<bool(const Decoder&, Method)>& isFitting) {
  QList<ModelChoice> choices;
  for (const KnownModel& model : known_models()) {
    Decoder decoder;
    try {
      decoder = decoderOf(model);
    } catch (const InputError&) {
      continue;  // The cache also holds other programs' models.
    }
    ModelChoice choice{QString::fromStdString(model.name), QString::fromStdString(model.licence), model.is_gated,
                       model.is_cached};
    countParameters(make_model_spec(decoder, std::nullopt), choice);
    choice.downloadBytes = model.download_gb ? std::llround(*model.download_gb * 1e9) : 2 * choice.parameters;
    for (const Method method : kMethods) {
      if (isFitting(decoder, method)) choice.fitting.append(method);
    }
    choices.append(choice);
  }
  return choices;
}

}  // namespace

QString methodName(Method method) {
  return method == Method::kFull ? QObject::tr("Full") : QString(method == Method::kLora ? "LoRA" : "QLoRA");
}

Method methodOf(const Recipe& recipe) {
  if (!recipe.model.lora) return Method::kFull;
  return recipe.model.quantize == Quantization::kNone ? Method::kLora : Method::kQlora;
}

QList<ModelChoice> modelChoices(const Recipe& recipe, qint64 tokens, const Hardware& hardware) {
  return listModels(
      [&](const Decoder& decoder, Method method) { return fits(recipe, decoder, method, tokens, hardware); });
}

QList<ModelChoice> teacherChoices() {
  return listModels([](const Decoder&, Method) { return false; });
}

QString defaultModel(const Recipe& recipe, qint64 tokens, const Hardware& hardware) {
  const auto names = suggested_models(!default_gpus(hardware).empty());
  const auto best = std::find_if(names.begin(), names.end() - 1, [&](std::string_view name) {
    const KnownModel& model = *std::ranges::find(catalogue(), name, &KnownModel::name);
    return fits(recipe, decoderOf(model), Method::kLora, tokens, hardware);
  });
  return QString::fromUtf8(QByteArrayView(*best));
}

}  // namespace trainyard
