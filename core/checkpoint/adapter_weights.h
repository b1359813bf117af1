#pragma once

#include <functional>
#include <string>

#include "checkpoint/tensor_files.h"
#include "model/source/peft_adapter.h"

// The weights that LoRA starts from.

namespace trainyard {

/// Reads a peft adapter's tensors in the layout of the model's spec. Not thread-safe.
class AdapterWeights {
 public:
  AdapterWeights(const std::string& source, const ProgressSink& progress) : adapter_(source, progress) {}

  [[nodiscard]] const PeftAdapter& adapter() const { return adapter_; }
  [[nodiscard]] bool has(const TensorSpec& tensor) const { return adapter_.find(tensor.name) != nullptr; }
  /// Returns a flat range of a tensor that the adapter has, in its stored dtype.
  [[nodiscard]] Tensor read(const TensorSpec& tensor, Range range) const;

 private:
  PeftAdapter adapter_;
  // Any range of the experts' B is spread over the whole stored tensor, so the last one read is kept.
  mutable std::string reordered_name_;
  mutable Tensor reordered_;
};

/// Reorders a whole tensor to shape_in_peft().
Tensor to_peft_layout(const TensorSpec& tensor, const Tensor& values);

/// Returns a range of DoRA's initial magnitudes: the norm of each output's weights, so that the model starts unchanged.
/// `rows` reads a range of a tensor's first dimension into new fp32 memory.
Tensor initial_magnitudes(const ModelSpec& spec, TensorId magnitude, Range range,
                          const std::function<Tensor(TensorId, Range)>& rows);

}  // namespace trainyard
