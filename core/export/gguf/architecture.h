#pragma once

#include <string>
#include <vector>

#include "export/gguf/header.h"
#include "model/model_spec.h"

namespace trainyard::gguf {

/// How llama.cpp wants one of the model's tensors.
struct Placement {
  TensorId tensor = 0;
  std::string name;
  bool transposed = false;
  /// Above 0, the rows are so many heads. The model rotates each feature with the one half a head on, and llama.cpp's
  /// architecture with its neighbour, so each head's two halves are interleaved.
  std::int64_t interleaved_heads = 0;
  bool stays_fp32 = false;
};

struct Layout {
  std::vector<Placement> tensors;
  /// What rope_freqs.weight divides the rotary frequencies by. Empty if it is not needed.
  std::vector<float> frequency_divisors;
};

/// Chooses the architecture of llama.cpp that computes what `spec` does, and sets its fields. `spec` has no LoRA,
/// and is of a family that transformers has. Throws InputError if there is none.
Layout describe_architecture(const ModelSpec& spec, Header& header, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
