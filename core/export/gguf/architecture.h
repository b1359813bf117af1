#pragma once

#include <string>
#include <vector>

#include "export/gguf/header.h"
#include "model/model_spec.h"

// Maps a model to one of llama.cpp's architectures: its metadata fields, tensor names and tensor layouts.

namespace trainyard::gguf {

/// The name and layout of one tensor in the GGUF file.
struct TensorMapping {
  TensorId tensor = 0;
  std::string name;
  bool transposed = false;
  /// If above 0, the number of heads whose rows are permuted. transformers' RoPE pairs each feature with the one half a
  /// head later, and llama.cpp's `llama` pairs adjacent features, so each head's two halves are interleaved.
  std::int64_t interleaved_heads = 0;
  bool stays_fp32 = false;
};

struct Layout {
  std::vector<TensorMapping> tensors;
  /// The values of rope_freqs.weight, which divide the RoPE frequencies. Empty if not needed.
  std::vector<float> frequency_divisors;
};

/// Chooses the llama.cpp architecture that is equivalent to `spec`, and sets its fields. `spec` must have no LoRA and
/// be of a family that transformers has. Throws InputError if there is no equivalent.
Layout describe_architecture(const ModelSpec& spec, Header& header, std::vector<std::string>& notices);

}  // namespace trainyard::gguf
