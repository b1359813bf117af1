#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "weights/tensor_reader.h"

namespace trainyard {

/// Checks the header against the file, and throws FileError.
std::vector<PlacedTensor> list_safetensors(const File& file);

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
