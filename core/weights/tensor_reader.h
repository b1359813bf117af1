#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "weights/stored_tensor.h"

namespace trainyard {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";
// Where a model's and an adapter's weights may be, best first.
inline constexpr std::array kModelWeightFiles = {kWeightsFile, kWeightsIndexFile, "pytorch_model.bin",
                                                 "pytorch_model.bin.index.json"};
inline constexpr std::array kAdapterWeightFiles = {"adapter_model.safetensors", "adapter_model.bin"};

/// The names of the shards that an index lists, sorted and each once. Throws FileError.
std::vector<std::string> shard_names(const fs::path& index);

/// The tensors of one or more files: those of torch.save if they end in .bin, .pt or .pth, or else safetensors. Opening
/// checks each description against its file and throws FileError.
class TensorReader {
 public:
  explicit TensorReader(const std::vector<fs::path>& files);

  /// The first of `choices` that the folder has; for an index, the shards that it names.
  static TensorReader open_model(const fs::path& folder, std::span<const char* const> choices = kModelWeightFiles);

  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }

  /// Null if there is none of that name.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

  /// Fills `bytes` from the tensor in row-major order, starting `offset` bytes into it. Safe to call from several
  /// threads.
  void read(const std::string& name, std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  struct Place {
    std::size_t tensor;
    std::size_t file;
    std::int64_t offset;
    std::vector<std::int64_t> strides;
  };

  void add_file(const fs::path& path);
  void gather(const Place& place, std::int64_t offset, std::span<std::byte> bytes) const;

  std::vector<File> files_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, Place> places_;
};

}  // namespace trainyard
