// Weight files: safetensors headers, and the zip archives and pickles of torch.save.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "weights/tensor_reader.h"

namespace {

namespace fs = std::filesystem;

/// The reader picks the format by extension, so one in-memory file has a symlink for each format.
class Input {
 public:
  Input() : memory_("/proc/self/fd/" + std::to_string(::memfd_create("weights", 0))) {
    std::string pattern = fs::temp_directory_path() / "fuzz-weights-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) std::abort();
    folder_ = pattern;
    for (const fs::path& link : links()) fs::create_symlink(memory_, link);
  }
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  Input(Input&&) = delete;
  Input& operator=(Input&&) = delete;
  ~Input() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::array<fs::path, 2> links() const { return {folder_ / "a.bin", folder_ / "a.safetensors"}; }
  void fill(std::span<const std::byte> bytes) const { trainyard::File::append(emptied()).write(bytes); }

 private:
  [[nodiscard]] const fs::path& emptied() const {
    fs::resize_file(memory_, 0);
    return memory_;
  }

  fs::path memory_;
  fs::path folder_;
};

std::optional<trainyard::TensorReader> try_open(const fs::path& file) {
  try {
    return trainyard::TensorReader({file});
  } catch (const trainyard::InputError&) {
    return std::nullopt;
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Input kInput;
  kInput.fill(std::as_bytes(std::span(data, size)));
  for (const fs::path& file : kInput.links()) {
    const auto reader = try_open(file);
    if (!reader) continue;
    // If a file opens, both ends of every tensor must be readable.
    for (const trainyard::StoredTensor& tensor : reader->tensors()) {
      std::vector<std::byte> bytes(std::min<std::int64_t>(tensor.bytes(), 256));
      reader->read(tensor.name, 0, bytes);
      reader->read(tensor.name, tensor.bytes() - std::ssize(bytes), bytes);
    }
  }
  return 0;
}
