#include "job/model_hardware.h"

#include "model/families/family.h"
#include "recipe/recipe.h"

namespace trainyard {

std::vector<std::string> resolve_for_model(Recipe& recipe, const ModelSpec& model, const Hardware& hardware) {
  Precision& precision = recipe.train.precision;
  const bool is_automatic = precision == Precision::kAuto;
  std::vector<std::string> notices = resolve_for_hardware(recipe, hardware);
  const auto* net = std::get_if<DecoderSpec>(&model.net);
  if (is_automatic && precision == Precision::kFp16 && net != nullptr && family_of(net->decoder).overflows_fp16) {
    precision = Precision::kFp32;
    notices.emplace_back(
        "The precision is fp32, because this GPU has no bf16 and models of this family overflow fp16.");
  }
  return notices;
}

}  // namespace trainyard
