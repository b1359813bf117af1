#pragma once

#include <QList>
#include <QString>
#include <array>
#include <cstdint>

#include "recipe/choices.h"
#include "system/hardware.h"

// The models to choose from, and whether the planner can fit them on this machine. Nothing is downloaded. These
// functions read the disk and plan many runs, so call them in the background.

namespace trainyard {

/// How a model is fine-tuned, from the most memory to the least.
enum class Method : std::uint8_t { kFull, kLora, kQlora };
inline constexpr std::array kMethods = {Method::kFull, Method::kLora, Method::kQlora};

QString methodName(Method method);
Method methodOf(const Recipe& recipe);

struct ModelChoice {
  QString name;
  QString licence;  ///< Empty if unknown.
  bool isGated = false;
  bool isCached = false;
  qint64 parameters = 0;        ///< Of the text model.
  qint64 activeParameters = 0;  ///< Without the experts that a token does not use.
  qint64 downloadBytes = 0;
  QList<Method> fitting;  ///< In the order of kMethods.
};

/// Plans each supported language model of known_models() with the recipe's other settings, for samples of `tokens`.
QList<ModelChoice> modelChoices(const Recipe& recipe, qint64 tokens, const Hardware& hardware);

/// The same models, without their `fitting`: a teacher is not fine-tuned.
QList<ModelChoice> teacherChoices();

/// Returns the best of the suggested models that fits with LoRA, or else the smallest.
QString defaultModel(const Recipe& recipe, qint64 tokens, const Hardware& hardware);

}  // namespace trainyard
