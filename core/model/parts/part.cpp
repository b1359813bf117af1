#include "model/parts/part.h"
#include <ranges>
#include "model/parts/cost_context.h"
#include "model/parts/spec_builder.h"

namespace trainyard {
namespace {

SumSpec declare(const SumPart& part, SpecBuilder& builder) { return {trainyard::declare(part.branches, builder)}; }

BlockCost cost_of(const SumSpec& spec, const CostContext& context) {
  return trainyard::cost_of(spec.branches, context);
}

}  // namespace

std::vector<BranchSpec> declare(const std::vector<ResidualBranch>& branches, SpecBuilder& builder) {
  const std::int64_t hidden_size = builder.decoder().hidden_size;
  const auto declare_part = [&](const auto& part) { return PartSpec{declare(part, builder)}; };
  std::vector<BranchSpec> specs;
  specs.reserve(branches.size());
  for (const ResidualBranch& branch : branches) {
    specs.push_back({builder.add_norm(branch.pre_norm, hidden_size),
                     std::make_shared<const PartSpec>(std::visit(declare_part, branch.part->kind)),
                     builder.add_norm(branch.post_norm, hidden_size), branch.scale});
  }
  return specs;
}

BlockCost cost_of(const std::vector<BranchSpec>& branches, const CostContext& context) {
  const std::int64_t stream_bytes = context.hidden_size() * context.bytes;
  BlockCost total;
  for (const BranchSpec& branch : branches | std::views::reverse) {
    // RMSNorm's output is recomputed in the backward pass, and the residual stream is counted below.
    CostContext own = context;
    own.saved_inputs = context.model.decoder().norm == NormKind::kLayer ? context.hidden_size() : 0;
    if (branch.post_norm) prepend_cost(total, {.saved_bytes = stream_bytes});
    prepend_cost(total, std::visit([&](const auto& spec) { return cost_of(spec, own); }, branch.part->kind));
  }
  // The residual stream is saved between the branches.
  total.saved_bytes += (std::ssize(branches) - 1) * stream_bytes;
  return total;
}

}  // namespace trainyard
