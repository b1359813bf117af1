#include "checkpoint/weight_source.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/parallel_for.h"
#include "base/random.h"
#include "checkpoint/mxfp4_files.h"
#include "checkpoint/tensor_files.h"
#include "kernels/kernels.h"
#include "kernels/nf4.h"
#include "model/parts/lora_targets.h"
#include "model/source/resized_embeddings.h"

namespace trainyard {
namespace {

double initial_value(const Init& init, RandomKey key) {
  switch (init.kind) {
    case Init::Kind::kNormal:
      return init.value * std::sqrt(-2 * std::log(key.uniform())) *
             std::cos(2 * std::numbers::pi * key.with(1).uniform());
    case Init::Kind::kUniform:
      return init.value * (2 * key.uniform() - 1);
    case Init::Kind::kConstant:
      break;
  }
  return init.value;
}

/// Returns the blocks of `size` that cover the range.
Range blocks_around(Range range, std::int64_t size) { return {range.begin / size, (range.end + size - 1) / size}; }

}  // namespace

WeightSource::WeightSource(const Recipe& recipe, const ModelSource& model, const std::optional<Checkpoint>& checkpoint,
                           const ProgressSink& progress)
    : spec_(model.spec), seed_(recipe.train.seed), tables_(model.tables), is_preset_(is_preset(model.weights)) {
  if (checkpoint) saved_.emplace(*checkpoint);
  const auto is_frozen_lora = [](const TensorSpec& tensor) { return tensor.adapter && !tensor.trained; };
  const bool needs_lora = !checkpoint || std::ranges::any_of(spec_.tensors, is_frozen_lora);
  if (needs_lora && spec_.lora && !model.adapter.empty()) adapter_.emplace(model.adapter, progress);
  const bool checkpoint_holds_all = checkpoint && !spec_.has_frozen(ModelPart::kMain);
  if (!is_preset_ && !model.weights.empty() && !checkpoint_holds_all) base_.emplace(model, progress);
  if (model.encoder) audio_.emplace(*model.encoder, spec_, progress);
}

Tensor WeightSource::operator()(TensorId tensor, Range range) const {
  const TensorSpec& wanted = spec_.tensors[tensor];
  if (!wanted.quantized) return unquantized(tensor, range);
  const Range blocks = blocks_around(range, kNf4Words);
  const Tensor words = wanted.block_format == BlockFormat::kMxfp4 ? read_mxfp4_blocks(base_.value(), tensor, blocks)
                                                                  : nf4_blocks(tensor, blocks);
  return part_of(words.flatten(), range.relative_to(blocks.begin * kNf4Words));
}

Tensor WeightSource::nf4_blocks(TensorId tensor, Range blocks) const {
  return quantize_nf4(unquantized(tensor, {blocks.begin * kNf4Elements, blocks.end * kNf4Elements}));
}

Tensor WeightSource::unquantized(TensorId tensor, Range range) const {
  const TensorSpec& wanted = spec_.tensors[tensor];
  if (saved_ && wanted.trained) return saved_->read(kWeightKind, wanted, range);
  if (adapter_ && (wanted.trained || wanted.adapter) && adapter_->has(wanted)) return adapter_->read(wanted, range);
  if (wanted.name.ends_with(kMagnitudeSuffix)) {
    return initial_magnitudes(spec_, tensor, range, [this](TensorId base, Range part) { return rows(base, part); });
  }
  if (const AudioWeights::Place* place = audio_ ? audio_->find(tensor) : nullptr) {
    return read_elements(*place->files, *place->tensor, range);
  }
  if (const StoredTensor* table = tables_ ? tables_->find(wanted.name) : nullptr) {
    return read_elements(tables_->files(), *table, range);
  }
  if (!is_preset_ && !wanted.adapter && wanted.part == ModelPart::kMain) {
    const BaseWeights& base = base_.value();
    if (base.scales(tensor) != nullptr) return read_mxfp4_elements(base, tensor, range);
    return read_elements(base.files(), base.stored(tensor), range);
  }
  return fresh_weights(spec_.tensors[wanted.copy_of.value_or(tensor)], seed_, range);
}

Tensor WeightSource::rows(TensorId tensor, Range rows) const {
  const TensorSpec& wanted = spec_.tensors[tensor];
  std::vector<std::int64_t> shape = wanted.shape;
  const std::int64_t width = wanted.elements() / std::exchange(shape.front(), rows.size());
  const Range range{rows.begin * width, rows.end * width};
  if (!wanted.quantized || wanted.block_format == BlockFormat::kMxfp4) {
    return unquantized(tensor, range).to(at::kFloat).view(shape);
  }
  const Range blocks = blocks_around(range, kNf4Elements);
  const Tensor dequantized = Kernels().dequantize(nf4_blocks(tensor, blocks), at::kFloat);
  return part_of(dequantized.flatten(), range.relative_to(blocks.begin * kNf4Elements)).view(shape);
}

Tensor fresh_weights(const TensorSpec& tensor, std::int64_t seed, Range range) {
  const RandomKey key = RandomKey(seed).with("weights").with(tensor.name);
  Tensor values = at::empty({range.size()}, at::kFloat);
  const std::span elements(values.data_ptr<float>(), range.size());
  // A billion random values take most of a minute on one core.
  constexpr std::size_t kPart = 1 << 16;
  parallel_for((elements.size() + kPart - 1) / kPart, [&](std::size_t part) {
    for (std::size_t i = part * kPart; i < std::min(elements.size(), (part + 1) * kPart); ++i) {
      elements[i] =
          static_cast<float>(initial_value(tensor.init, key.with(range.begin + static_cast<std::int64_t>(i))));
    }
  });
  return values;
}

}  // namespace trainyard
