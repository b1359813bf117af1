#include "weights/safetensors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "base/error.h"
#include "base/json_nesting.h"

namespace trainyard {
namespace {

constexpr std::int64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxHeaderDepth = 16;                     // A valid header has 3 levels.

/// A tensor and its range of bytes after the header.
struct Entry {
  StoredTensor tensor;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

std::string read_header(const File& file) {
  const std::int64_t size = file.size();
  if (size < kLengthBytes) throw FileError(file.path(), "The file is truncated. Download or copy it again.");
  std::uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxHeaderBytes) {
    throw FileError(
        file.path(),
        fmt::format("This is not a safetensors file: its header would have more than {} bytes.", kMaxHeaderBytes));
  }
  if (static_cast<std::int64_t>(length) > size - kLengthBytes) {
    throw FileError(file.path(), "The file is truncated inside its header. Download or copy it again.");
  }
  std::string header(length, '\0');
  file.read_at(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

std::optional<std::vector<std::int64_t>> unsigned_integers(const nlohmann::json& fields, const char* key) {
  if (!fields.contains(key) || !fields[key].is_array()) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const auto& value : fields[key]) {
    if (!value.is_number_unsigned() || value.get<std::int64_t>() < 0) return std::nullopt;
    numbers.push_back(value.get<std::int64_t>());
  }
  return numbers;
}

Entry read_entry(const fs::path& path, const std::string& name, const nlohmann::json& fields) {
  const auto shape = unsigned_integers(fields, "shape");
  const auto offsets = unsigned_integers(fields, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || !fields.contains("dtype") || !fields["dtype"].is_string()) {
    throw FileError(path, fmt::format("The header is damaged: {} needs a dtype, a shape and two data_offsets.", name));
  }
  Entry entry{{name, fields["dtype"].get<std::string>(), *shape}, offsets->front(), offsets->back()};
  if (!dtype_bytes(entry.tensor.dtype)) {
    throw FileError(path, fmt::format("{} has the unsupported dtype {}.", name, entry.tensor.dtype));
  }
  const auto bytes = entry.tensor.checked_bytes();
  if (!bytes) throw FileError(path, fmt::format("The header is damaged: the shape of {} is too large.", name));
  if (entry.end - entry.begin != *bytes) {
    throw FileError(path, fmt::format("The header is damaged: the shape of {} takes {} bytes, but its offsets span {}.",
                                      name, *bytes, entry.end - entry.begin));
  }
  return entry;
}

/// Returns the entries in file order. The tensors must exactly fill the `data_bytes` after the header.
std::vector<Entry> read_entries(const fs::path& path, const std::string& header, std::int64_t data_bytes) {
  if (json_nesting(header) > kMaxHeaderDepth) {
    throw FileError(path, fmt::format("The header is damaged: it is nested more than {} deep.", kMaxHeaderDepth));
  }
  const auto table = nlohmann::json::parse(header, nullptr, false);
  if (!table.is_object()) throw FileError(path, "This is not a safetensors file: its header is not a JSON object.");
  std::vector<Entry> entries;
  for (const auto& [name, fields] : table.items()) {
    if (name != "__metadata__") entries.push_back(read_entry(path, name, fields));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });

  std::int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      throw FileError(path, fmt::format("The header is damaged: {} starts at byte {}, not {}.", entry.tensor.name,
                                        entry.begin, end));
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    throw FileError(path, fmt::format("The file is {}: it has {} bytes of tensors and its header lists {}. Download or "
                                      "copy it again.",
                                      end > data_bytes ? "truncated" : "too long", data_bytes, end));
  }
  return entries;
}

constexpr std::size_t kPageBytes = 4096;
constexpr std::int64_t kMinDirectIoBytes = 1 << 20;

/// Copying into the page cache costs seconds of a core per gigabyte, which slows training on the CPU. So aligned pages
/// are written with O_DIRECT where the file system supports it. `offset` is the current end of the file.
void write_direct(File& file, std::int64_t offset, std::span<const std::byte> bytes) {
  const bool is_aligned = offset % kPageBytes == 0 && std::bit_cast<std::uintptr_t>(bytes.data()) % kPageBytes == 0;
  if (is_aligned && std::ssize(bytes) >= kMinDirectIoBytes && ::fcntl(file.descriptor(), F_SETFL, O_DIRECT) == 0) {
    const ssize_t count = ::write(file.descriptor(), bytes.data(), bytes.size() / kPageBytes * kPageBytes);
    const int error = errno;
    ::fcntl(file.descriptor(), F_SETFL, 0);
    if (count < 0 && error != EINVAL && error != EINTR) {
      throw std::system_error(error, std::generic_category(), "Cannot write " + file.path().string());
    }
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  file.write(bytes);
}

}  // namespace

std::vector<TensorLocation> list_safetensors(const File& file) {
  const std::string header = read_header(file);
  const std::int64_t data_start = kLengthBytes + std::ssize(header);
  std::vector<TensorLocation> tensors;
  for (Entry& entry : read_entries(file.path(), header, file.size() - data_start)) {
    tensors.push_back({std::move(entry.tensor), data_start + entry.begin});
  }
  return tensors;
}

SafetensorsWriter::SafetensorsWriter(const fs::path& path, const std::vector<StoredTensor>& tensors)
    : file_(File::create(path)) {
  nlohmann::json table = {{"__metadata__", {{"format", "pt"}}}};
  std::int64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (table.contains(tensor.name)) throw std::invalid_argument(fmt::format("{} is declared twice.", tensor.name));
    table[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {end, end + tensor.bytes()}}};
    end += tensor.bytes();
  }
  // Readers that mmap the file need aligned tensors, and O_DIRECT needs page alignment.
  const std::size_t alignment = end < kMinDirectIoBytes ? kLengthBytes : kPageBytes;
  std::string header = table.dump();
  header.resize((kLengthBytes + header.size() + alignment - 1) / alignment * alignment - kLengthBytes, ' ');

  const std::int64_t length = std::ssize(header);
  expected_bytes_ = kLengthBytes + length + end;
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(header)));
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  if (std::ssize(bytes) > expected_bytes_ - written_bytes_) {
    throw std::logic_error(
        fmt::format("More bytes were written to {} than its header declares.", file_.path().string()));
  }
  write_direct(file_, written_bytes_, bytes);
  hasher_.add(bytes);
  written_bytes_ += std::ssize(bytes);
}

WrittenFile SafetensorsWriter::finish() {
  if (written_bytes_ != expected_bytes_) {
    throw std::logic_error(fmt::format("Only {1} of {2} bytes were written to {0}.", file_.path().string(),
                                       written_bytes_, expected_bytes_));
  }
  file_.sync();
  file_.close();
  return {written_bytes_, hasher_.digest()};
}

}  // namespace trainyard
