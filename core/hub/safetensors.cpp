#include "hub/safetensors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <system_error>

#include "base/error.h"

namespace trainyard {
namespace {

static_assert(std::endian::native == std::endian::little, "Safetensors files are little-endian.");

constexpr std::int64_t kLengthBytes = 8;
constexpr std::uint64_t kLargestHeaderBytes = 100'000'000;  // The format's own limit.

using Weights = std::map<std::string, std::string>;  // From a tensor to its shard.

std::optional<std::int64_t> element_bytes(const std::string& dtype) {
  static const std::map<std::string, std::int64_t> kSizes = {
      {"BOOL", 1}, {"U8", 1},   {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"I16", 2}, {"U16", 2},
      {"F16", 2},  {"BF16", 2}, {"I32", 4}, {"U32", 4},     {"F32", 4},     {"I64", 8},     {"U64", 8}, {"F64", 8}};
  const auto found = kSizes.find(dtype);
  return found == kSizes.end() ? std::nullopt : std::optional(found->second);
}

/// A tensor and its range of bytes after the header.
struct Entry {
  StoredTensor tensor;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

std::string read_header(const File& file) {
  const std::int64_t size = file.size();
  if (size < kLengthBytes) throw FileError(file.path(), "The file is cut short. Download or copy it again.");
  std::uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::string_view(std::bit_cast<std::array<char, kLengthBytes>>(length).data(), kLengthBytes) == "version ") {
    throw FileError(file.path(), "This is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.");
  }
  if (length > kLargestHeaderBytes) throw FileError(file.path(), "This is not a safetensors file.");
  if (static_cast<std::int64_t>(length) > size - kLengthBytes) {
    throw FileError(file.path(), "The file is cut short inside its header. Download or copy it again.");
  }
  std::string header(length, '\0');
  file.read_at(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

std::optional<std::vector<std::int64_t>> whole_numbers(const nlohmann::json& fields, const char* key) {
  if (!fields.contains(key) || !fields[key].is_array()) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const auto& value : fields[key]) {
    if (!value.is_number_unsigned() || value.get<std::int64_t>() < 0) return std::nullopt;
    numbers.push_back(value.get<std::int64_t>());
  }
  return numbers;
}

Entry read_entry(const fs::path& path, const std::string& name, const nlohmann::json& fields) {
  const auto shape = whole_numbers(fields, "shape");
  const auto offsets = whole_numbers(fields, "data_offsets");
  if (!shape || !offsets || offsets->size() != 2 || !fields.contains("dtype") || !fields["dtype"].is_string()) {
    throw FileError(path, fmt::format("The header is damaged: {} needs a dtype, a shape and two data_offsets.", name));
  }
  Entry entry{{name, fields["dtype"].get<std::string>(), *shape}, offsets->front(), offsets->back()};
  const auto width = element_bytes(entry.tensor.dtype);
  if (!width) throw FileError(path, fmt::format("{} has the unsupported type {}.", name, entry.tensor.dtype));

  std::int64_t bytes = *width;
  for (const std::int64_t extent : *shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      throw FileError(path, fmt::format("The header is damaged: the shape of {} is too large.", name));
    }
  }
  if (entry.end - entry.begin != bytes) {
    throw FileError(path, fmt::format("The header is damaged: the shape of {} takes {} bytes, but its offsets span {}.",
                                      name, bytes, entry.end - entry.begin));
  }
  return entry;
}

/// In file order. The tensors must fill the `data_bytes` after the header exactly.
std::vector<Entry> read_entries(const fs::path& path, const std::string& header, std::int64_t data_bytes) {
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
                                      end > data_bytes ? "cut short" : "too long", data_bytes, end));
  }
  return entries;
}

Weights read_index(const fs::path& index) {
  const auto document = nlohmann::json::parse(read_file(index), nullptr, false);
  if (!document.contains("weight_map") || !document["weight_map"].is_object() || document["weight_map"].empty()) {
    throw FileError(index, "This is not an index of shards: it needs to be JSON with a weight_map.");
  }
  Weights weights;
  for (const auto& [tensor, shard] : document["weight_map"].items()) {
    const fs::path name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.has_parent_path() || name.extension() != ".safetensors") {
      throw FileError(index, fmt::format("The shard of {} is not a .safetensors file beside the index.", tensor));
    }
    weights[tensor] = name.string();
  }
  return weights;
}

[[noreturn]] void refuse_weights(const fs::path& folder) {
  if (fs::exists(folder / "pytorch_model.bin") || fs::exists(folder / "pytorch_model.bin.index.json")) {
    throw FileError(folder,
                    "The weights are in pytorch_model.bin, and Trainyard reads only safetensors. Load the model in "
                    "transformers and call save_pretrained to convert it.");
  }
  throw FileError(folder, fmt::format("There is no {} or {} in this folder.", kWeightsFile, kWeightsIndexFile));
}

constexpr std::size_t kPageBytes = 4096;
constexpr std::int64_t kLeastUncachedBytes = 1 << 20;

/// Copying into the kernel's cache takes a core for seconds a gigabyte, which training on the processor would miss.
/// So whole pages go straight to the disk, where the file system allows it. `offset` is where the file ends.
void write_past_cache(File& file, std::int64_t offset, std::span<const std::byte> bytes) {
  const bool is_aligned = offset % kPageBytes == 0 && std::bit_cast<std::uintptr_t>(bytes.data()) % kPageBytes == 0;
  if (is_aligned && std::ssize(bytes) >= kLeastUncachedBytes && ::fcntl(file.descriptor(), F_SETFL, O_DIRECT) == 0) {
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

std::int64_t StoredTensor::elements() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::int64_t StoredTensor::bytes() const {
  const auto width = element_bytes(dtype);
  if (!width) throw std::invalid_argument(fmt::format("{} has the unknown type {}.", name, dtype));
  return elements() * *width;
}

std::vector<std::string> shard_names(const fs::path& index) {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : read_index(index)) names.insert(shard);
  return {names.begin(), names.end()};
}

SafetensorsReader::SafetensorsReader(const std::vector<fs::path>& files) {
  for (const fs::path& path : files) add_file(path);
}

void SafetensorsReader::add_file(const fs::path& path) {
  File file = File::open(path);
  const std::string header = read_header(file);
  const std::int64_t data_start = kLengthBytes + std::ssize(header);
  for (Entry& entry : read_entries(path, header, file.size() - data_start)) {
    const auto [place, added] =
        places_.emplace(entry.tensor.name, Place{tensors_.size(), files_.size(), data_start + entry.begin});
    if (!added) {
      throw FileError(path, fmt::format("{} is also in {}.", place->first, files_[place->second.file].path().string()));
    }
    tensors_.push_back(std::move(entry.tensor));
  }
  files_.push_back(std::move(file));
}

SafetensorsReader SafetensorsReader::open_model(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile)) return SafetensorsReader({folder / kWeightsFile});
  const fs::path index = folder / kWeightsIndexFile;
  if (!fs::exists(index)) refuse_weights(folder);

  std::vector<fs::path> shards;
  for (const std::string& name : shard_names(index)) shards.push_back(folder / name);
  SafetensorsReader reader(shards);
  for (const auto& [tensor, shard] : read_index(index)) {
    if (reader.find(tensor) == nullptr) {
      throw FileError(folder / shard, fmt::format("The index lists {} in this file, but it is not there.", tensor));
    }
  }
  return reader;
}

const StoredTensor* SafetensorsReader::find(const std::string& name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &tensors_[place->second.tensor];
}

void SafetensorsReader::read(const std::string& name, std::int64_t offset, std::span<std::byte> bytes) const {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) throw std::out_of_range(fmt::format("There is no stored tensor {}.", name));
  if (offset < 0 || std::ssize(bytes) > tensor->bytes() - offset) {
    throw std::out_of_range(
        fmt::format("Cannot read {} bytes at {} of {}, which has {}.", bytes.size(), offset, name, tensor->bytes()));
  }
  const Place& place = places_.at(name);
  files_[place.file].read_at(place.offset + offset, bytes);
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
  // Readers that map the file want the tensors aligned, and writes that pass the cache by want whole pages.
  const std::size_t alignment = end < kLeastUncachedBytes ? kLengthBytes : kPageBytes;
  std::string header = table.dump();
  header.resize((kLengthBytes + header.size() + alignment - 1) / alignment * alignment - kLengthBytes, ' ');

  const std::int64_t length = std::ssize(header);
  expected_bytes_ = kLengthBytes + length + end;
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(header)));
}

void SafetensorsWriter::write(std::span<const std::byte> bytes) {
  if (std::ssize(bytes) > expected_bytes_ - written_bytes_) {
    throw std::logic_error(fmt::format("More bytes came for {} than its tensors hold.", file_.path().string()));
  }
  write_past_cache(file_, written_bytes_, bytes);
  hasher_.add(bytes);
  written_bytes_ += std::ssize(bytes);
}

WrittenFile SafetensorsWriter::finish() {
  if (written_bytes_ != expected_bytes_) {
    throw std::logic_error(
        fmt::format("{} got {} of its {} bytes.", file_.path().string(), written_bytes_, expected_bytes_));
  }
  file_.sync();
  file_.close();
  return {written_bytes_, hasher_.digest()};
}

}  // namespace trainyard
