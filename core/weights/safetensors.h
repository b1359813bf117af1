#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "weights/tensor_reader.h"

// Reads and writes the safetensors format.

namespace trainyard {

/// Parses the header and validates it against the file's size. Throws FileError.
std::vector<TensorLocation> list_safetensors(const File& file);

struct WrittenFile {
  std::int64_t bytes = 0;
  std::string checksum;  ///< Equal to hash_file().
};

/// Streams a safetensors file with the metadata format=pt. Declare the tensors, then write their bytes in that order,
/// in chunks of any size.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const fs::path& path, const std::vector<StoredTensor>& tensors);

  void write(std::span<const std::byte> bytes);

  /// Checks that all declared bytes were written, then syncs and closes the file.
  WrittenFile finish();

 private:
  File file_;
  Hasher hasher_;
  std::int64_t expected_bytes_ = 0;
  std::int64_t written_bytes_ = 0;
};

}  // namespace trainyard
