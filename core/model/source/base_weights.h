#pragma once

#include <string>
#include <vector>

#include <map>
#include <set>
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

class FileNames;

/// MXFP4 files have a scale, and 16 bytes of codes, for each group of this many values.
constexpr std::int64_t kMxfp4GroupElements = 32;

/// A pretrained model's weight files, matched to the tensors of its spec.
class BaseWeights {
 public:
  /// Downloads the weights if needed. Throws InputError for a missing tensor, or a wrong shape or dtype. If an adapter
  /// has resized the vocabulary, the embedding and head here keep their original number of rows.
  BaseWeights(const ModelSource& model, const ProgressSink& progress);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] const TensorReader& files() const { return files_; }
  /// Not valid for LoRA or audio tensors, which no base model has. Matrices that are stored per expert are joined into
  /// one tensor of files(). For MXFP4 it is the codes, [experts, outputs, groups, 16].
  [[nodiscard]] const StoredTensor& stored(TensorId tensor) const { return stored_[tensor]; }
  /// For MXFP4, the scales, [experts, outputs, groups]. Otherwise null.
  [[nodiscard]] const StoredTensor* scales(TensorId tensor) const;
  /// A vision-language checkpoint's tensors that the text model does not use. Empty for other models.
  [[nodiscard]] const std::vector<StoredTensor>& others() const { return others_; }

  /// Hashes the name and first bytes of each tensor, and of others().
  [[nodiscard]] std::string fingerprint() const;

 private:
  StoredTensor match(const ModelSource& model, TensorId tensor, const FileNames& names);
  const StoredTensor& use(const std::string& name, const std::vector<std::int64_t>& shape);
  StoredTensor join_experts(const TensorSpec& wanted, const FileNames& names);
  StoredTensor match_mxfp4(const ModelSpec& spec, TensorId tensor, const std::string& name);
  void check_biases() const;
  void check_tie(const StoredTensor& tokens, const std::string& head_name) const;

  fs::path folder_;
  TensorReader files_;
  std::vector<StoredTensor> stored_;
  std::map<TensorId, StoredTensor> scales_;
  std::set<std::string> used_;  ///< Names in the files.
  std::vector<StoredTensor> others_;
};

}  // namespace trainyard
