#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "model/source/model_source.h"
#include "weights/tensor_reader.h"

namespace trainyard {

/// Throws FileError unless `stored` has a type that weights may have, and the shape that `authority` gives it.
void require_weights_of_shape(const fs::path& folder, const StoredTensor& stored,
                              const std::vector<std::int64_t>& shape, const std::string& authority);

/// Some elements of such a tensor.
std::vector<float> read_floats(const TensorReader& files, const StoredTensor& tensor, std::int64_t first,
                               std::int64_t count);

/// Enough to tell two tensors apart without reading them whole.
std::vector<std::byte> first_bytes(const TensorReader& files, const StoredTensor& tensor);

/// Whether `folder` has a model's weight files, with every shard.
bool holds_weights(const fs::path& folder);

/// A pretrained model's weight files, matched to the tensors of its spec.
class BaseWeights {
 public:
  /// Downloads them if need be. Throws InputError if one is missing, or has the wrong shape or no floating-point type.
  /// Where an adapter has resized the vocabulary, the tables here keep their own number of rows.
  BaseWeights(const ModelSource& model, const ProgressSink& progress);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] const TensorReader& files() const { return files_; }
  /// Not for adapters or a speech model's audio side, which no base model holds.
  [[nodiscard]] const StoredTensor& stored(TensorId tensor) const { return stored_[tensor]; }

  /// Covers each tensor's name and its first bytes.
  [[nodiscard]] std::string fingerprint() const;

 private:
  [[nodiscard]] StoredTensor match(const TensorSpec& wanted, const std::string& tied_name, bool is_resized) const;
  void check_biases() const;
  void check_tie(const StoredTensor& tokens, const std::string& head_name) const;

  fs::path folder_;
  TensorReader files_;
  std::vector<StoredTensor> stored_;
};

}  // namespace trainyard
