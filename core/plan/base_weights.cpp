#include "plan/base_weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "hub/model_folder.h"

namespace trainyard {

BaseWeights::BaseWeights(const std::string& source, const ModelSpec& spec, const ProgressSink& progress)
    : folder_(find_model_folder("model.source", source, ModelFiles::kAll, progress)),
      files_(SafetensorsReader::open_model(folder_)),
      stored_(spec.tensors.size()) {
  for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
    const TensorSpec& wanted = spec.tensors[tensor];
    if (wanted.adapter) continue;
    stored_[tensor] = match(wanted);
    if (!wanted.tied_name.empty()) check_tie(stored_[tensor], wanted.tied_name);
  }
}

StoredTensor BaseWeights::match(const TensorSpec& wanted) const {
  const StoredTensor* found = files_.find(wanted.name);
  // Of two tied tensors, a file may keep either.
  for (const std::string& name : {wanted.bare_name, wanted.tied_name}) {
    if (found == nullptr && !name.empty()) found = files_.find(name);
  }
  if (found == nullptr) throw FileError(folder_, fmt::format("The weights lack the tensor {}.", wanted.name));
  if (found->shape != wanted.shape) {
    throw FileError(folder_, fmt::format("The tensor {} has the shape [{}], but config.json implies [{}].", found->name,
                                         fmt::join(found->shape, ", "), fmt::join(wanted.shape, ", ")));
  }
  if (found->dtype != "F32" && found->dtype != "BF16" && found->dtype != "F16") {
    throw FileError(folder_, fmt::format("The tensor {} is {}. Trainyard reads F32, BF16 and F16 weights.", found->name,
                                         found->dtype));
  }
  return *found;
}

std::vector<std::byte> BaseWeights::first_bytes(const StoredTensor& tensor) const {
  constexpr std::int64_t kSampledBytes = 1 << 14;
  std::vector<std::byte> bytes(std::min(kSampledBytes, tensor.bytes()));
  files_.read(tensor.name, 0, bytes);
  return bytes;
}

void BaseWeights::check_tie(const StoredTensor& tokens, const std::string& head_name) const {
  const StoredTensor* head = files_.find(head_name);
  if (head != nullptr && head->dtype == tokens.dtype && first_bytes(*head) != first_bytes(tokens)) {
    throw FileError(folder_ / "config.json",
                    fmt::format("The head is declared tied, but {} differs from {}. Set tie_word_embeddings to false.",
                                head->name, tokens.name));
  }
}

std::string BaseWeights::fingerprint() const {
  Hasher hasher;
  for (const StoredTensor& tensor : stored_) {
    if (tensor.name.empty()) continue;
    hasher.add(tensor.name);
    hasher.add(first_bytes(tensor));
  }
  return hasher.digest();
}

}  // namespace trainyard
