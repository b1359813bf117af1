#include "model/source/resized_embeddings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/source/peft_adapter.h"
#include "weights/safetensors.h"

namespace trainyard {
namespace {

constexpr const char* kSavedFile = "resized_tables.safetensors";

}  // namespace

std::shared_ptr<const ResizedEmbeddings> ResizedEmbeddings::of_adapter(
    const std::shared_ptr<const PeftAdapter>& adapter, const Decoder& decoder) {
  const std::array names = {fmt::format("{}.{}.weight", decoder.names.body, decoder.names.embed_tokens),
                            decoder.names.head + ".weight"};
  const StoredTensor* resized = nullptr;
  for (const std::string& name : names) {
    const StoredTensor* matrix = adapter->find(name);
    const bool is_matrix = matrix != nullptr && matrix->shape.size() == 2 && matrix->shape.front() > 0;
    if (is_matrix && matrix->shape.front() != decoder.vocab_size) resized = matrix;
  }
  if (resized == nullptr) return nullptr;
  if (decoder.layer_input_size > 0) {
    throw SettingError("model.lora.adapter",
                       fmt::format("The adapter has {} tokens where the model has {}, and the model's per-layer "
                                   "embedding cannot be resized. Merge the adapter in peft, and train from the result.",
                                   resized->shape.front(), decoder.vocab_size));
  }

  const auto result = std::make_shared<ResizedEmbeddings>();
  result->files_ = {adapter, &adapter->files()};
  for (const std::string& name : names) {
    const StoredTensor* matrix = adapter->find(name);
    if (matrix == nullptr && !decoder.tied) {
      throw SettingError("model.lora.adapter",
                         fmt::format("The adapter has {} tokens where the model has {}, but lacks {}. Save it in peft "
                                     "with save_embedding_layers=True.",
                                     resized->shape.front(), decoder.vocab_size, name));
    }
    result->tensors_[name] = matrix != nullptr ? *matrix : *resized;
  }
  return result;
}

std::shared_ptr<const ResizedEmbeddings> ResizedEmbeddings::of_run_copy(const fs::path& folder) {
  if (!fs::exists(folder / kSavedFile)) return nullptr;
  const auto result = std::make_shared<ResizedEmbeddings>();
  result->files_ = std::make_shared<const TensorReader>(std::vector{folder / kSavedFile});
  for (const StoredTensor& matrix : result->files_->tensors()) result->tensors_[matrix.name] = matrix;
  return result;
}

const StoredTensor* ResizedEmbeddings::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void ResizedEmbeddings::keep(const fs::path& folder, const ModelSpec& spec) const {
  constexpr std::int64_t kBufferBytes = 1 << 22;
  std::vector<StoredTensor> kept;
  for (const TensorSpec& tensor : spec.tensors) {
    if (const StoredTensor* matrix = find(tensor.name)) kept.push_back({tensor.name, matrix->dtype, matrix->shape});
  }
  SafetensorsWriter file(folder / kSavedFile, kept);
  std::vector<std::byte> bytes;
  for (const StoredTensor& matrix : kept) {
    for (std::int64_t offset = 0; offset < matrix.bytes(); offset += kBufferBytes) {
      bytes.resize(std::min(kBufferBytes, matrix.bytes() - offset));
      files_->read(find(matrix.name)->name, offset, bytes);
      file.write(bytes);
    }
  }
  file.finish();
}

}  // namespace trainyard
