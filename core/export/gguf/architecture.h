#pragma once

#include <string>
#include <vector>

#include "export/gguf/header.h"
#include "model/model_spec.h"

// Maps a model to one of llama.cpp's architectures: its metadata fields, tensor names and tensor layouts.

namespace trainyard::gguf {

/// One tensor of the file. A model's tensor may be split over several.
struct TensorMapping {
  TensorId tensor = 0;
  std::string name;
  bool stays_fp32 = false;
  bool transposed = false;  ///< The last two dimensions are swapped.
  /// After that, the file has the entries `order` of dimension `dim`. Empty for all of them as they are.
  std::int64_t dim = 0;
  std::vector<std::int64_t> order;
  bool squeezed = false;      ///< The file omits the last dimension but one, whose size is 1.
  bool negative_exp = false;  ///< The file has -exp of each value.
};

/// A tensor's values are (source + shift)·scale, where the source is a tensor of the original model.
struct Fold {
  TensorId source = 0;
  double shift = 0;
  double scale = 1;
};

/// An fp32 vector of the file that is not a weight, such as rope_freqs.weight.
struct ConstantTensor {
  std::string name;
  std::vector<float> values;
};

struct Layout {
  Header header;
  std::vector<std::string> notices;
  /// Computes what the original model does, but with the norms, score scale and head that llama.cpp has built in.
  ModelSpec spec;
  std::vector<Fold> folds;  ///< One for each tensor of `spec`.
  std::vector<TensorMapping> tensors;
  std::vector<ConstantTensor> constants;
};

/// Describes `spec` as the llama.cpp architecture that its family names. `spec` must have no LoRA and be of a family
/// that transformers has. Throws InputError, naming the setting, if llama.cpp would compute something else.
Layout describe_architecture(const ModelSpec& spec);

}  // namespace trainyard::gguf
