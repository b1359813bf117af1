#include "model/source/base_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include <ranges>
#include "base/error.h"
#include "base/hash.h"
#include "hub/model_folder.h"
#include "model/families/family.h"
#include "model/source/file_names.h"
#include "model/source/resized_embeddings.h"
#include "model/source/text_config.h"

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

void require_shape(const fs::path& folder, const StoredTensor& stored, const std::vector<std::int64_t>& shape,
                   const std::string& shape_source) {
  if (stored.shape != shape) {
    throw FileError(folder, fmt::format("The tensor {} has the shape [{}], but {} [{}].", stored.name,
                                        fmt::join(stored.shape, ", "), shape_source, fmt::join(shape, ", ")));
  }
}

[[noreturn]] void throw_missing(const fs::path& folder, const std::string& name) {
  throw FileError(folder, fmt::format("The weights lack the tensor {}.", name));
}

constexpr const char* kFromConfig = "config.json implies";

}  // namespace

void require_weights_of_shape(const fs::path& folder, const StoredTensor& stored,
                              const std::vector<std::int64_t>& shape, const std::string& shape_source) {
  // Packed weights have another shape too, and their dtype says more.
  if (stored.dtype != "F32" && stored.dtype != "BF16" && stored.dtype != "F16") {
    throw FileError(folder, fmt::format("The tensor {} is {}. Trainyard reads F32, BF16 and F16 weights.", stored.name,
                                        stored.dtype));
  }
  require_shape(folder, stored, shape, shape_source);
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
  const FileNames names(spec, files_);
  for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
    const TensorSpec& wanted = spec.tensors[tensor];
    if (wanted.adapter || wanted.part != ModelPart::kMain) continue;
    stored_[tensor] = wanted.copy_of ? stored_[*wanted.copy_of] : match(model, tensor, names);
    if (const std::string tied_name = tied_name_of(spec, tensor); !tied_name.empty()) {
      check_tie(stored_[tensor], names.whole(tied_name));
    }
  }
  check_biases();
  if (!is_multimodal(model)) return;
  // Files may have a copy of a tied head.
  used_.insert(names.whole(spec.decoder().names.head + ".weight"));
  std::ranges::copy_if(files_.tensors(), std::back_inserter(others_),
                       [&](const StoredTensor& tensor) { return !used_.contains(tensor.name); });
  // The fingerprint must not depend on the shards.
  std::ranges::sort(others_, {}, &StoredTensor::name);
}

const StoredTensor* BaseWeights::scales(TensorId tensor) const {
  const auto found = scales_.find(tensor);
  return found == scales_.end() ? nullptr : &found->second;
}

StoredTensor BaseWeights::match(const ModelSource& model, TensorId tensor, const FileNames& names) {
  const TensorSpec& wanted = model.spec.tensors[tensor];
  const std::string whole = names.whole(wanted);
  const bool has_blocks = wanted.shape.size() == 3 && files_.find(whole + "_blocks") != nullptr &&
                          family_of(model.spec.decoder()).reads_mxfp4;
  if (has_blocks || (wanted.quantized && wanted.block_format == BlockFormat::kMxfp4)) {
    return match_mxfp4(model.spec, tensor, whole);
  }
  // A file may store a tied weight under either name.
  const std::string tied_name = tied_name_of(model.spec, tensor);
  for (const std::string& name :
       {whole, wanted.name, wanted.bare_name, tied_name.empty() ? tied_name : names.whole(tied_name)}) {
    const StoredTensor* found = name.empty() ? nullptr : files_.find(name);
    if (found == nullptr) continue;
    std::vector<std::int64_t> shape = wanted.shape;
    const bool is_resized = model.tables && model.tables->find(wanted.name) != nullptr;
    if (is_resized && !found->shape.empty()) shape.front() = found->shape.front();
    return use(name, shape);
  }
  return join_experts(wanted, names);
}

const StoredTensor& BaseWeights::use(const std::string& name, const std::vector<std::int64_t>& shape) {
  const StoredTensor* found = files_.find(name);
  if (found == nullptr) throw_missing(folder_, name);
  require_weights_of_shape(folder_, *found, shape, kFromConfig);
  used_.insert(name);
  return *found;
}

/// Also finds a tensor that is only renamed. Either way it gets its name in memory, so that the fingerprint is the same
/// for both kinds of file.
StoredTensor BaseWeights::join_experts(const TensorSpec& wanted, const FileNames& names) {
  const std::vector<StoredTensor> parts = names.parts(wanted, "");
  const auto is_stored = [&](const StoredTensor& part) { return files_.find(part.name) != nullptr; };
  if (std::ranges::none_of(parts, is_stored)) throw_missing(folder_, names.published(wanted, "").front().name);
  if (const auto missing = std::ranges::find_if_not(parts, is_stored); missing != parts.end()) {
    throw FileError(folder_, fmt::format("The weights lack the tensor {}, though config.json implies {} experts.",
                                         missing->name, wanted.shape.front()));
  }
  StoredTensor joined{names.whole(wanted), files_.find(parts.front().name)->dtype, wanted.shape};
  std::vector<std::string> part_names;
  part_names.reserve(parts.size());
  for (const StoredTensor& part : parts) {
    if (const std::string& dtype = use(part.name, part.shape).dtype; dtype != joined.dtype) {
      throw FileError(folder_, fmt::format("The tensor {} is {}, but {} is {}. A layer's experts need one dtype.",
                                           part.name, dtype, parts.front().name, joined.dtype));
    }
    part_names.push_back(part.name);
  }
  files_.join(joined, std::move(part_names));
  return joined;
}

StoredTensor BaseWeights::match_mxfp4(const ModelSpec& spec, TensorId tensor, const std::string& name) {
  if (files_.find(name + "_blocks") == nullptr && files_.find(name) != nullptr) {
    throw FileError(folder_ / "config.json",
                    fmt::format("The experts are declared MXFP4, but {} is not. Remove quantization_config.", name));
  }
  const std::vector<std::int64_t>& shape = spec.tensors[tensor].shape;
  if (shape[1] % kMxfp4GroupElements != 0) {
    throw FileError(folder_, fmt::format("MXFP4 needs a multiple of {} inputs, but config.json gives {} {}.",
                                         kMxfp4GroupElements, name, shape[1]));
  }
  const auto use_bytes = [&](const std::string& part, const std::vector<std::int64_t>& part_shape) {
    const StoredTensor* found = files_.find(part);
    if (found == nullptr) throw_missing(folder_, part);
    if (found->dtype != "U8") {
      throw FileError(folder_, fmt::format("The tensor {} is {}, but MXFP4 is stored as U8.", part, found->dtype));
    }
    require_shape(folder_, *found, part_shape, kFromConfig);
    used_.insert(part);
    return *found;
  };
  const std::int64_t groups = shape[1] / kMxfp4GroupElements;
  StoredTensor codes = use_bytes(name + "_blocks", {shape[0], shape[2], groups, kMxfp4GroupElements / 2});
  scales_[tensor] = use_bytes(name + "_scales", {shape[0], shape[2], groups});
  return codes;
}

/// Files may have extra tensors, such as attention masks, but ignoring a bias would change the model.
void BaseWeights::check_biases() const {
  for (const std::string& name : used_) {
    const std::string bias = name.substr(0, name.rfind('.')) + ".bias";
    if (files_.find(bias) != nullptr && !used_.contains(bias)) {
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
  const auto add = [&](const StoredTensor& tensor) {
    if (tensor.name.empty()) return;
    hasher.add(tensor.name);
    hasher.add(first_bytes(files_, tensor));
  };
  std::ranges::for_each(stored_, add);
  std::ranges::for_each(scales_ | std::views::values, add);
  std::ranges::for_each(others_, add);
  return hasher.digest();
}

}  // namespace trainyard
