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
// The file names of model and adapter weights, in order of preference.
inline constexpr std::array kModelWeightFiles = {kWeightsFile, kWeightsIndexFile, "pytorch_model.bin",
                                                 "pytorch_model.bin.index.json"};
inline constexpr std::array kAdapterWeightFiles = {"adapter_model.safetensors", "adapter_model.bin"};
// The settings with which a vision-language model's processor prepares images, video and audio.
inline constexpr std::array kProcessorFiles = {"processor_config.json", "preprocessor_config.json",
                                               "video_preprocessor_config.json"};

/// Returns the shard files that an index lists, sorted and without duplicates. Throws FileError.
std::vector<std::string> shard_names(const fs::path& index);

/// Reads tensors from one or more files: torch.save files if they end in .bin, .pt or .pth, and otherwise safetensors.
/// The constructor validates every tensor's metadata against its file and throws FileError.
class TensorReader {
 public:
  explicit TensorReader(const std::vector<fs::path>& files);

  /// Opens the first of `choices` that exists in the folder. For an index, opens the shards that it lists.
  static TensorReader open_model(const fs::path& folder, std::span<const char* const> choices = kModelWeightFiles);

  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }

  /// Lets find() and read() treat `parts`, which must be equally large, as one tensor with their bytes in that order.
  /// tensors() does not list it.
  void join(const StoredTensor& joined, std::vector<std::string> parts);

  /// Returns null if there is no such tensor.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

  /// Fills `bytes` from the tensor in row-major order, starting `offset` bytes into it. Safe to call from several
  /// threads.
  void read(const std::string& name, std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  struct Location {
    std::size_t tensor;
    std::size_t file;
    std::int64_t offset;
    std::vector<std::int64_t> strides;
  };

  struct Joined {
    StoredTensor tensor;
    std::vector<std::string> parts;
  };

  void add_file(const fs::path& path);
  void read_parts(const Joined& joined, std::int64_t offset, std::span<std::byte> bytes) const;
  void gather(const Location& location, std::int64_t offset, std::span<std::byte> bytes) const;

  std::vector<File> files_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, Location> locations_;
  std::map<std::string, Joined> joined_;
};

}  // namespace trainyard
