#include "model/source/audio_weights.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "hub/hub_name.h"
#include "hub/model_folder.h"
#include "model/source/base_weights.h"
#include "model/source/model_source.h"

namespace trainyard {

AudioWeights::AudioWeights(const EncoderSource& source, const ModelSpec& spec, const ProgressSink& progress)
    : location_(source.weights) {
  if (!source.settings.adapter.empty()) match_adapter(source.settings.adapter, spec);
  const auto is_audio = [](const TensorSpec& tensor) { return tensor.part != ModelPart::kMain; };
  const bool has_all = std::ssize(entries_) == std::ranges::count_if(spec.tensors, is_audio);
  if (!is_preset(location_) && !has_all) match_encoder(spec, progress);
}

void AudioWeights::match_adapter(const fs::path& file, const ModelSpec& spec) {
  if (!fs::is_regular_file(file)) {
    throw SettingError("model.audio.adapter",
                       fmt::format("There is no file {}. Use an export's audio.safetensors, or an adapter_project.pt.",
                                   file.string()));
  }
  const TensorReader& files = adapter_.emplace(std::vector{file});
  for (const StoredTensor& stored : files.tensors()) {
    const auto wanted = std::ranges::find(spec.tensors, stored.name, &TensorSpec::name);
    if (wanted == spec.tensors.end() || wanted->part == ModelPart::kMain) {
      throw FileError(file, fmt::format("The tensor {} does not belong to this encoder or its adapter.", stored.name));
    }
    require_weights_of_shape(file, stored, wanted->shape, "the models, model.audio.stack and adapter_width imply");
    entries_[wanted - spec.tensors.begin()] = {&files, &stored};
  }
  for (const TensorSpec& wanted : spec.tensors) {
    if (wanted.part == ModelPart::kProjector && files.find(wanted.name) == nullptr) {
      throw FileError(file, fmt::format("The adapter lacks the tensor {}.", wanted.name));
    }
  }
}

void AudioWeights::match_encoder(const ModelSpec& spec, const ProgressSink& progress) {
  if (fs::path(location_).is_absolute() && !fs::exists(location_) && !HubName::of_snapshot(location_)) {
    throw SettingError("model.encoder", fmt::format("The encoder {} is gone. Restore it, or give its new path: in this "
                                                    "setting to resume a run, or in an export's {}.",
                                                    location_, kSpeechFile));
  }
  if (fs::is_regular_file(location_)) {
    encoder_.emplace(std::vector{fs::path(location_)});
  } else {
    location_ = find_model_folder("model.encoder", location_, ModelFiles::kAll, progress);
    encoder_ = TensorReader::open_model(location_);
  }
  for (TensorId tensor = 0; tensor < spec.tensors.size(); ++tensor) {
    const TensorSpec& wanted = spec.tensors[tensor];
    if (wanted.part != ModelPart::kEncoder || entries_.contains(tensor)) continue;
    const StoredTensor* stored = nullptr;
    for (const std::string& name : {"model." + wanted.name, wanted.name, wanted.bare_name}) {
      if (stored == nullptr) stored = encoder_->find(name);
    }
    if (stored == nullptr) throw FileError(location_, fmt::format("The weights lack the tensor {}.", wanted.name));
    require_weights_of_shape(location_, *stored, wanted.shape, "the encoder's config implies");
    entries_[tensor] = {&*encoder_, stored};
  }
}

const AudioWeights::Place* AudioWeights::find(TensorId tensor) const {
  const auto place = entries_.find(tensor);
  return place == entries_.end() ? nullptr : &place->second;
}

std::string AudioWeights::fingerprint() const {
  Hasher hasher;
  for (const auto& [tensor, place] : entries_) hasher.add(first_bytes(*place.files, *place.tensor));
  return hasher.digest();
}

}  // namespace trainyard
