#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hash.h"

namespace trainyard {

struct StoredTensor {
  std::string name;
  std::string dtype;  ///< As safetensors spells it: F32, BF16, F16, I64...
  std::vector<std::int64_t> shape;

  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t bytes() const;
};

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

/// The names of the shards that an index lists, sorted and each once. Throws FileError.
std::vector<std::string> shard_names(const fs::path& index);

/// The tensors of one or more safetensors files. Opening checks each header against its file and throws FileError.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::vector<fs::path>& files);

  /// A model folder's model.safetensors, or the shards that its index names.
  static SafetensorsReader open_model(const fs::path& folder);

  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }

  /// Null if there is none of that name.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;

  /// Fills `bytes` from the tensor, starting `offset` bytes into it. Safe to call from several threads.
  void read(const std::string& name, std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  struct Place {
    std::size_t tensor;
    std::size_t file;
    std::int64_t offset;
  };

  void add_file(const fs::path& path);

  std::vector<File> files_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, Place> places_;
};

struct WrittenFile {
  std::int64_t bytes = 0;
  std::string checksum;  ///< Equal to hash_file().
};

/// Streams a file (with the metadata format=pt): declare the tensors, then write their bytes in that order, in pieces
/// of any size.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const fs::path& path, const std::vector<StoredTensor>& tensors);

  void write(std::span<const std::byte> bytes);

  /// Checks that every declared byte came, then syncs and closes the file.
  WrittenFile finish();

 private:
  File file_;
  Hasher hasher_;
  std::int64_t expected_bytes_ = 0;
  std::int64_t written_bytes_ = 0;
};

}  // namespace trainyard
