// Distillation: the divergence from a teacher's predictions, at each supervised token of the data.

#include "objectives/objective.h"
#include "ops/divergence.h"
#include "recipe/recipe.h"

namespace trainyard {
namespace {

class Distill final : public Objective {
 public:
  explicit Distill(const ObjectiveSettings& settings) : beta_(settings.beta), temperature_(settings.temperature) {}

  [[nodiscard]] Terms score(const Head& head, const Tensors& inputs, const Batch& batch,
                            std::optional<double> gradient_scale) const override {
    const auto& language = dynamic_cast<const LanguageHead&>(head);
    const HeadInput student{language.hidden_states(inputs, batch), language.weights().at_temperature(temperature_)};
    const HeadInput teacher{batch.teacher_hidden, batch.teacher_head->at_temperature(temperature_)};
    const std::int64_t chunk_rows = backend_of(student.hidden).divergence_rows(student.head.weight.value.size(0));
    const Divergence result = head_divergence(student, teacher, batch.targets, beta_, gradient_scale, chunk_rows);
    if (gradient_scale) run_backward({student.hidden}, {result.hidden_gradient});
    return {sum_by_sequence(result.losses, batch),
            {{"accuracy", sum_by_sequence(result.correct, batch)},
             {"teacher_kl", sum_by_sequence(result.forward_kl, batch)}}};
  }

 private:
  double beta_;
  double temperature_;
};

}  // namespace

std::unique_ptr<Objective> make_distill(const Recipe& recipe) { return std::make_unique<Distill>(recipe.objective); }

}  // namespace trainyard
