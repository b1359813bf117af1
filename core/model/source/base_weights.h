#pragma once

#include <string>
#include <vector>

#include "base/progress.h"
#include "model/source/model_source.h"
#include "weights/tensor_reader.h"

namespace trainyard {

/// Throws FileError unless `stored` is F32, BF16 or F16 and has `shape`. `shape_source` says where that shape came
/// from, for the message.
void require_weights_of_shape(const fs::path& folder, const StoredTensor& stored,
                              const std::vector<std::int64_t>& shape, const std::string& shape_source);

/// Reads `count` elements of an F32, BF16 or F16 tensor.
std::vector<float> read_floats(const TensorReader& files, const StoredTensor& tensor, std::int64_t first,
                               std::int64_t count);

/// Reads enough bytes to distinguish two tensors.
std::vector<std::byte> first_bytes(const TensorReader& files, const StoredTensor& tensor);

/// Whether `folder` has a model's weight files, with every shard.
bool has_weight_files(const fs::path& folder);

/// A pretrained model's weight files, matched to the tensors of its spec.
class BaseWeights {
 public:
  /// Downloads the weights if needed. Throws InputError for a missing tensor, or a wrong shape or dtype. If an adapter
  /// has resized the vocabulary, the embedding and head here keep their original number of rows.
  BaseWeights(const ModelSource& model, const ProgressSink& progress);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] const TensorReader& files() const { return files_; }
  /// Not valid for LoRA or audio tensors, which no base model has.
  [[nodiscard]] const StoredTensor& stored(TensorId tensor) const { return stored_[tensor]; }

  /// Hashes each tensor's name and first bytes.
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
