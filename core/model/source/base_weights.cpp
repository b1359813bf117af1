#include "model/source/base_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "hub/model_folder.h"
#include "model/source/resized_embeddings.h"

namespace trainyard {
namespace {

float from_half(std::uint32_t bits) {
  // Shifts the fp16 fields into a float, then corrects for the different exponent bias.
  return std::bit_cast<float>(((bits & 0x8000U) << 16U) | ((bits & 0x7fffU) << 13U)) * 0x1p112F;
}

/// Returns the base model's name for the second use of `tensor`, even if LoRA has untied it. Empty if it is not tied.
std::string tied_name_of(const ModelSpec& spec, TensorId tensor) {
  const auto* net = std::get_if<DecoderSpec>(&spec.net);
  if (net != nullptr && spec.tensors[net->head].copy_of == tensor) return spec.tensors[net->head].name;
  return spec.tensors[tensor].tied_name;
}

}  // namespace

void require_weights_of_shape(const fs::path& folder, const StoredTensor& stored,
                              const std::vector<std::int64_t>& shape, const std::string& shape_source) {
  if (stored.shape != shape) {
    throw FileError(folder, fmt::format("The tensor {} has the shape [{}], but {} [{}].", stored.name,
                                        fmt::join(stored.shape, ", "), shape_source, fmt::join(shape, ", ")));
  }
  if (stored.dtype != "F32" && stored.dtype != "BF16" && stored.dtype != "F16") {
    throw FileError(folder, fmt::format("The tensor {} is {}. Trainyard reads F32, BF16 and F16 weights.", stored.name,
                                        stored.dtype));
  }
}

std::vector<float> read_floats(const TensorReader& files, const StoredTensor& tensor, std::int64_t first,
                               std::int64_t count) {
  std::vector<float> values(count);
  if (tensor.dtype == "F32") {
    files.read(tensor.name, first * 4, std::as_writable_bytes(std::span(values)));
    return values;
  }
  std::vector<std::uint16_t> halves(count);
  files.read(tensor.name, first * 2, std::as_writable_bytes(std::span(halves)));
  const bool is_bf16 = tensor.dtype == "BF16";
  std::ranges::transform(halves, values.begin(), [&](std::uint32_t bits) {
    return is_bf16 ? std::bit_cast<float>(bits << 16U) : from_half(bits);
  });
  return values;
}

bool has_weight_files(const fs::path& folder) {
  const auto has_file = [&](const std::string& file) {
    std::error_code unreadable;
    return fs::exists(folder / file, unreadable);
  };
  const auto* chosen = std::ranges::find_if(kModelWeightFiles, has_file);
  if (chosen == kModelWeightFiles.end()) return false;
  return !std::string_view(*chosen).ends_with(".json") || std::ranges::all_of(shard_names(folder / *chosen), has_file);
}

BaseWeights::BaseWeights(const ModelSource& model, const ProgressSink& progress)
    : folder_(find_model_folder("model.source", model.weights, ModelFiles::kAll, progress)),
      files_(TensorReader::open_model(folder_)),
      stored_(model.spec.tensors.size()) {
  const ModelSpec& spec = model.spec;
  for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
    const TensorSpec& wanted = spec.tensors[tensor];
    if (wanted.adapter || wanted.part != ModelPart::kMain) continue;
    const std::string tied_name = tied_name_of(spec, tensor);
    const bool is_resized = model.tables && model.tables->find(wanted.name) != nullptr;
    stored_[tensor] = wanted.copy_of ? stored_[*wanted.copy_of] : match(wanted, tied_name, is_resized);
    if (!tied_name.empty()) check_tie(stored_[tensor], tied_name);
  }
  check_biases();
}

StoredTensor BaseWeights::match(const TensorSpec& wanted, const std::string& tied_name, bool is_resized) const {
  const StoredTensor* found = files_.find(wanted.name);
  // A file may store a tied weight under either name.
  for (const std::string& name : {wanted.bare_name, tied_name}) {
    if (found == nullptr && !name.empty()) found = files_.find(name);
  }
  if (found == nullptr) throw FileError(folder_, fmt::format("The weights lack the tensor {}.", wanted.name));
  std::vector<std::int64_t> shape = wanted.shape;
  if (is_resized && !found->shape.empty()) shape.front() = found->shape.front();
  require_weights_of_shape(folder_, *found, shape, "config.json implies");
  return *found;
}

/// Files may have extra tensors, such as attention masks, but ignoring a bias would change the model.
void BaseWeights::check_biases() const {
  std::set<std::string> used;
  for (const StoredTensor& tensor : stored_) used.insert(tensor.name);
  for (const std::string& name : used) {
    const std::string bias = name.substr(0, name.rfind('.')) + ".bias";
    if (files_.find(bias) != nullptr && !used.contains(bias)) {
      throw FileError(folder_, fmt::format("The weights have {}, but config.json gives that module no bias.", bias));
    }
  }
}

std::vector<std::byte> first_bytes(const TensorReader& files, const StoredTensor& tensor) {
  constexpr std::int64_t kSampledBytes = 1 << 14;
  std::vector<std::byte> bytes(std::min(kSampledBytes, tensor.bytes()));
  files.read(tensor.name, 0, bytes);
  return bytes;
}

void BaseWeights::check_tie(const StoredTensor& tokens, const std::string& head_name) const {
  const StoredTensor* head = files_.find(head_name);
  if (head != nullptr && head->dtype == tokens.dtype && first_bytes(files_, *head) != first_bytes(files_, tokens)) {
    throw FileError(
        folder_ / "config.json",
        fmt::format("The LM head is declared tied, but {} differs from {}. Set tie_word_embeddings to false.",
                    head->name, tokens.name));
  }
}

std::string BaseWeights::fingerprint() const {
  Hasher hasher;
  for (const StoredTensor& tensor : stored_) {
    if (tensor.name.empty()) continue;
    hasher.add(tensor.name);
    hasher.add(first_bytes(files_, tensor));
  }
  return hasher.digest();
}

}  // namespace trainyard
