#include "train/teacher.h"

#include "checkpoint/weight_source.h"
#include "train/batches.h"

namespace trainyard {

Teacher::Teacher(const Plan& plan, const Recipe& recipe, const ModelSource& model, const Mesh& mesh)
    : executor_(plan, mesh),
      head_{head_weight_, nullptr, plan.model.decoder().logit_scale, plan.model.decoder().logit_softcap} {
  const WeightSource weights(recipe, model, std::nullopt);
  executor_.chunks().load(std::cref(weights));
}

void Teacher::add_predictions(const PackedStep& packed, std::span<Batch> batches) {
  const auto keep = [&](const Head& head, const Tensors& inputs, const Batch& batch, std::size_t index) {
    const auto& language = dynamic_cast<const LanguageHead&>(head);
    if (!head_weight_.value.defined()) {
      const Tensor& value = language.weights().weight.value;
      head_weight_.value = executor_.plan().sharding.weights ? value.clone() : value;
    }
    batches[index].teacher_hidden = language.hidden_states(inputs, batch);
    batches[index].teacher_head = &head_;
  };
  executor_.forward(make_shared_batches(packed, executor_), keep);
}

}  // namespace trainyard
