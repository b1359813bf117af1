#include "job/model_hardware.h"

#include <fmt/format.h>

#include "model/families/family.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

bool overflows_fp16(const ModelSpec* model) {
  const auto* net = model != nullptr ? std::get_if<DecoderSpec>(&model->net) : nullptr;
  return net != nullptr && family_of(net->decoder).overflows_fp16;
}

}  // namespace

std::vector<std::string> resolve_for_model(Recipe& recipe, const ModelSpec& model, const Hardware& hardware,
                                           const ModelSpec* teacher) {
  Precision& precision = recipe.train.precision;
  const bool is_automatic = precision == Precision::kAuto;
  std::vector<std::string> notices = resolve_for_hardware(recipe, hardware);
  if (is_automatic && precision == Precision::kFp16 && (overflows_fp16(&model) || overflows_fp16(teacher))) {
    precision = Precision::kFp32;
    notices.push_back(
        fmt::format("The precision is fp32, because this GPU has no bf16 and models of {} family overflow fp16.",
                    overflows_fp16(&model) ? "this" : "the teacher's"));
  }
  return notices;
}

}  // namespace trainyard
