#pragma once

#include <memory>
#include <variant>
#include <vector>
#include "model/parts/attention.h"
#include "model/parts/delta_rule.h"
#include "model/parts/experts.h"
#include "model/parts/layer_input.h"
#include "model/parts/mlp.h"

// The parts that layers are made of. Each has its hyperparameters (Part), its tensors (Spec, from declare()), its cost
// (cost_of()), and a forward pass in core/nn.

namespace trainyard {

/// The sum of branches that read the same input, such as Gemma 4's MLP beside its experts.
struct SumPart {
  std::vector<ResidualBranch> branches;
};

struct SumSpec {
  std::vector<BranchSpec> branches;
};

struct LayerPart {
  std::variant<AttentionPart, DeltaRulePart, MlpPart, ExpertsPart, LayerInputPart, SumPart> kind;
};

struct PartSpec {
  std::variant<AttentionSpec, DeltaRuleSpec, MlpSpec, ExpertsSpec, LayerInputSpec, SumSpec> kind;
};

template <typename Part>
std::shared_ptr<const LayerPart> layer_part(Part part) {
  return std::make_shared<const LayerPart>(LayerPart{std::move(part)});
}

std::vector<BranchSpec> declare(const std::vector<ResidualBranch>& branches, SpecBuilder& builder);
/// The cost of a layer's branches, in sequence.
BlockCost cost_of(const std::vector<BranchSpec>& branches, const CostContext& context);

/// Returns the parts of one kind in these branches, including those inside a sum.
template <typename Spec>
std::vector<const Spec*> parts_of(const std::vector<BranchSpec>& branches) {
  std::vector<const Spec*> found;
  for (const BranchSpec& branch : branches) {
    if (const auto* spec = std::get_if<Spec>(&branch.part->kind)) found.push_back(spec);
    if (const auto* sum = std::get_if<SumSpec>(&branch.part->kind)) {
      for (const Spec* inner : parts_of<Spec>(sum->branches)) found.push_back(inner);
    }
  }
  return found;
}

/// The same over all layers. Empty unless the model is a decoder.
template <typename Spec>
std::vector<const Spec*> parts_of(const ModelSpec& model) {
  std::vector<const Spec*> found;
  if (const auto* net = std::get_if<DecoderSpec>(&model.net)) {
    for (const LayerSpec& layer : net->layers) {
      for (const Spec* spec : parts_of<Spec>(layer.branches)) found.push_back(spec);
    }
  }
  return found;
}

}  // namespace trainyard
