#include "weights/tensor_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "weights/byte_cursor.h"
#include "weights/safetensors.h"
#include "weights/torch_file.h"

namespace trainyard {
namespace {

using WeightMap = std::map<std::string, std::string>;  // Maps a tensor name to its shard.

WeightMap read_index(const fs::path& index) {
  const auto document = nlohmann::json::parse(read_file(index), nullptr, false);
  if (!document.contains("weight_map") || !document["weight_map"].is_object() || document["weight_map"].empty()) {
    throw FileError(index, "This is not a shard index: expected JSON with a weight_map.");
  }
  WeightMap weights;
  for (const auto& [tensor, shard] : document["weight_map"].items()) {
    const fs::path name = shard.is_string() ? shard.get<std::string>() : "";
    if (name.has_parent_path() || (name.extension() != ".safetensors" && name.extension() != ".bin")) {
      throw FileError(index,
                      fmt::format("The shard of {} is not a .safetensors or .bin file beside the index.", tensor));
    }
    weights[tensor] = name.string();
  }
  return weights;
}

TensorReader open_shards(const fs::path& index) {
  const fs::path folder = index.parent_path();
  std::vector<fs::path> shards;
  for (const std::string& name : shard_names(index)) shards.push_back(folder / name);
  TensorReader reader(shards);
  for (const auto& [tensor, shard] : read_index(index)) {
    if (reader.find(tensor) == nullptr) {
      throw FileError(folder / shard, fmt::format("The index lists {} in this file, but it is not there.", tensor));
    }
  }
  return reader;
}

std::vector<TensorLocation> list_tensors(const File& file) {
  if (read_part(file, 0, std::min<std::int64_t>(file.size(), 8)) == "version ") {
    throw FileError(file.path(), "This is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.");
  }
  const fs::path extension = file.path().extension();
  return extension == ".bin" || extension == ".pt" || extension == ".pth" ? list_torch_file(file)
                                                                          : list_safetensors(file);
}

}  // namespace

std::vector<std::string> shard_names(const fs::path& index) {
  std::set<std::string> names;
  for (const auto& [tensor, shard] : read_index(index)) names.insert(shard);
  return {names.begin(), names.end()};
}

TensorReader::TensorReader(const std::vector<fs::path>& files) {
  for (const fs::path& path : files) add_file(path);
}

void TensorReader::add_file(const fs::path& path) {
  const std::size_t file = files_.size();
  files_.push_back(File::open(path));
  for (TensorLocation& found : list_tensors(files_.back())) {
    const auto [location, added] =
        locations_.emplace(found.tensor.name, Location{tensors_.size(), file, found.offset, std::move(found.strides)});
    if (!added) {
      throw FileError(path,
                      fmt::format("{} is also in {}.", location->first, files_[location->second.file].path().string()));
    }
    tensors_.push_back(std::move(found.tensor));
  }
}

TensorReader TensorReader::open_model(const fs::path& folder, std::span<const char* const> choices) {
  for (const char* name : choices) {
    const fs::path file = folder / name;
    if (fs::exists(file)) return file.extension() == ".json" ? open_shards(file) : TensorReader({file});
  }
  throw FileError(folder, fmt::format("There is no {} in this folder.", fmt::join(choices, " or ")));
}

void TensorReader::join(const StoredTensor& joined, std::vector<std::string> parts) {
  joined_[joined.name] = {joined, std::move(parts)};
}

const StoredTensor* TensorReader::find(const std::string& name) const {
  if (const auto joined = joined_.find(name); joined != joined_.end()) return &joined->second.tensor;
  const auto location = locations_.find(name);
  return location == locations_.end() ? nullptr : &tensors_[location->second.tensor];
}

void TensorReader::read(const std::string& name, std::int64_t offset, std::span<std::byte> bytes) const {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) throw std::out_of_range(fmt::format("There is no stored tensor {}.", name));
  if (offset < 0 || std::ssize(bytes) > tensor->bytes() - offset) {
    throw std::out_of_range(
        fmt::format("Cannot read {} bytes at {} of {}, which has {}.", bytes.size(), offset, name, tensor->bytes()));
  }
  if (const auto joined = joined_.find(name); joined != joined_.end()) {
    read_parts(joined->second, offset, bytes);
  } else if (const Location& location = locations_.at(name); location.strides.empty()) {
    files_[location.file].read_at(location.offset + offset, bytes);
  } else {
    gather(location, offset, bytes);
  }
}

void TensorReader::read_parts(const Joined& joined, std::int64_t offset, std::span<std::byte> bytes) const {
  const std::int64_t part_bytes = joined.tensor.bytes() / std::ssize(joined.parts);
  while (!bytes.empty()) {
    const std::int64_t count = std::min(std::ssize(bytes), part_bytes - offset % part_bytes);
    read(joined.parts[offset / part_bytes], offset % part_bytes, bytes.first(count));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

/// Reads a non-contiguous tensor, such as a transposed matrix. It loads the whole range that the view spans, since one
/// read per element would be far slower.
void TensorReader::gather(const Location& location, std::int64_t offset, std::span<std::byte> bytes) const {
  const StoredTensor& tensor = tensors_[location.tensor];
  const std::int64_t element_size = tensor.bytes() / tensor.elements();
  const auto start_of = [&](std::int64_t element) {
    std::int64_t stored = 0;
    for (std::size_t axis = tensor.shape.size(); axis-- > 0; element /= tensor.shape[axis]) {
      stored += element % tensor.shape[axis] * location.strides[axis];
    }
    return stored * element_size;
  };
  std::vector<std::byte> spanned(start_of(tensor.elements() - 1) + element_size);
  files_[location.file].read_at(location.offset, spanned);
  while (!bytes.empty()) {
    const std::int64_t count = std::min(std::ssize(bytes), element_size - offset % element_size);
    std::copy_n(spanned.begin() + start_of(offset / element_size) + offset % element_size, count, bytes.begin());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace trainyard
