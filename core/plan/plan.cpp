#include "plan/plan.h"

#include <algorithm>

#include "plan/actions.h"

namespace trainyard {
namespace {

constexpr std::int64_t kFloatBytes = 4;
constexpr std::int64_t kDefaultChunkElements = std::int64_t{1} << 24;

// Matrix products gain nothing from micro-batches larger than these, while activations keep growing.
constexpr std::int64_t kMostTokensOnCpu = 1024;
constexpr std::int64_t kMostTokensOnCard = 16384;

std::int64_t element_bytes(Precision precision) { return precision == Precision::kFp32 ? kFloatBytes : 2; }

/// The most bytes of whole gradients that the step's actions hold at once.
std::int64_t open_gradient_bytes(const Plan& plan) {
  std::int64_t open = 0;
  std::int64_t peak = 0;
  for (const Action& action : training_actions(plan, 1)) {
    if (action.kind == ActionKind::kOpenGradient) open += plan.chunks[action.target].elements;
    if (action.kind == ActionKind::kFinishReduce) open -= plan.chunks[action.target].elements;
    peak = std::max(peak, open);
  }
  return peak * kFloatBytes;
}

MemoryEstimate estimate_states(const Plan& plan, OptimizerType optimizer) {
  const Sharding& sharding = plan.sharding;
  MemoryEstimate memory;
  for (const ChunkSpec& chunk : plan.chunks) {
    memory.weights += chunk.elements * element_bytes(chunk.precision);
    if (!chunk.trained) continue;
    const std::int64_t masters = chunk.precision == Precision::kFp32 ? 0 : 1;
    const std::int64_t whole = chunk.elements * kFloatBytes;
    memory.gradients += whole / (sharding.gradients ? sharding.ranks : 1);
    memory.optimizer +=
        (masters + std::ssize(moment_names(optimizer))) * whole / (sharding.optimizer ? sharding.ranks : 1);
  }
  if (sharding.gradients) memory.buffers = open_gradient_bytes(plan);
  return memory;
}

/// The mask elements that one layer keeps for each token.
std::int64_t dropout_mask_width(const ModelSpec& model) {
  std::int64_t adapted_inputs = 0;
  if (model.lora && model.lora->dropout > 0) {
    for (const AdapterSpec& adapter : model.adapters()) adapted_inputs += model.tensors[adapter.a].shape.back();
  }
  return adapted_inputs / model.decoder.layers + (model.decoder.residual_dropout > 0 ? 2 * model.decoder.width : 0);
}

/// What the layers keep for their backward pass, and one layer's gradients on top.
std::int64_t activation_bytes_per_token(const Plan& plan) {
  const Decoder& d = plan.model.decoder;
  const std::int64_t attention = 2 * (d.heads + d.kv_heads) * d.head_width;
  const std::int64_t mlp = (d.activation == Activation::kSwiglu ? 3 : 2) * d.mlp_width;
  const std::int64_t layer = 4 * d.width + attention + mlp + dropout_mask_width(plan.model);
  const std::int64_t kept = plan.recompute ? d.layers * d.width + layer : d.layers * layer;
  return (kept + layer) * element_bytes(plan.precision);
}

void size_micro_batches(Plan& plan, const Recipe& recipe, const Workload& workload) {
  const std::int64_t per_token = activation_bytes_per_token(plan);
  const std::int64_t ranks = plan.sharding.ranks;
  plan.packing = {.ranks = ranks, .samples = recipe.train.micro_batch_size.value_or(0)};
  std::int64_t tokens = plan.packing.samples * workload.longest_sample;
  if (!recipe.train.micro_batch_size) {
    // A fifth is left for the allocator's waste and the libraries' own memory.
    const std::int64_t spare = workload.bytes_per_rank / 5 * 4 - plan.memory.total();
    const std::int64_t most = recipe.parallel.device == DeviceType::kCuda ? kMostTokensOnCard : kMostTokensOnCpu;
    tokens = plan.packing.tokens = std::max(workload.longest_sample, std::min(spare / per_token, most));
  }
  const std::int64_t samples_per_rank = (recipe.train.batch_size + ranks - 1) / ranks;
  tokens = std::min(tokens, samples_per_rank * workload.longest_sample);
  plan.memory.activations = tokens * per_token;
  plan.memory.buffers += std::min(kLogitsChunkElements, tokens * plan.model.decoder.vocabulary) * kFloatBytes;
}

}  // namespace

std::vector<std::string> moment_names(OptimizerType type) {
  if (type == OptimizerType::kSgd) return {};
  return {"exp_avg", "exp_avg_sq"};
}

Plan make_plan(const Recipe& recipe, const ModelSpec& model, const Workload& workload) {
  Plan plan{.model = model,
            .precision = recipe.train.precision,
            .sharding = Sharding::for_stage(*recipe.parallel.zero, *recipe.parallel.ranks),
            .recompute = recipe.train.recompute,
            .steps = workload.steps};
  plan.chunks = lay_out_chunks(model, plan.precision, recipe.parallel.chunk_size.value_or(kDefaultChunkElements),
                               plan.sharding.ranks);
  for (const TensorSpec& tensor : model.tensors) {
    plan.parameters += tensor.elements();
    if (tensor.trained) plan.trainable_parameters += tensor.elements();
  }
  plan.checkpoint_bytes =
      plan.trainable_parameters * kFloatBytes * (1 + std::ssize(moment_names(recipe.optimizer.type)));
  plan.memory = estimate_states(plan, recipe.optimizer.type);
  size_micro_batches(plan, recipe, workload);
  return plan;
}

Plan make_inference_plan(ModelSpec model, Precision precision) {
  for (TensorSpec& tensor : model.tensors) tensor.trained = false;
  Plan plan{.model = std::move(model), .precision = precision};
  plan.chunks = lay_out_chunks(plan.model, precision, kDefaultChunkElements, 1);
  return plan;
}

}  // namespace trainyard
