#include "export/kept_tensors.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "hub/hub_name.h"
#include "job/run_base.h"
#include "model/model_config.h"
#include "model/source/text_config.h"

namespace trainyard {
namespace {

void stream_bytes(const TensorReader& files, const StoredTensor& tensor, const ByteSink& sink) {
  constexpr std::int64_t kBufferBytes = 1 << 22;
  std::vector<std::byte> bytes;
  for (std::int64_t offset = 0; offset < tensor.bytes(); offset += kBufferBytes) {
    bytes.resize(std::min(kBufferBytes, tensor.bytes() - offset));
    files.read(tensor.name, offset, bytes);
    sink(bytes);
  }
}

std::string checksum(const TensorReader& files, const StoredTensor& tensor) {
  Hasher hasher;
  stream_bytes(files, tensor, [&](std::span<const std::byte> bytes) { hasher.add(bytes); });
  return hasher.digest();
}

}  // namespace

void require_kept_tensors(const SavedModel& model, const ProgressSink& progress) {
  const ModelSource& source = model.source;
  // Opening any other model has already checked its base.
  if (!is_multimodal(source) || !model.checkpoint || source.spec.has_frozen(ModelPart::kMain)) return;
  constexpr const char* kReason = "The export copies the vision and audio weights from the base model.";
  const bool is_local = fs::path(source.weights).is_absolute() && !HubName::of_snapshot(source.weights);
  if (is_local && !has_weight_files(source.weights)) {
    throw SettingError(
        "model.source",
        fmt::format("{} Its weights are no longer in {}. Name its folder with --base-model.", kReason, source.weights));
  }
  try {
    require_run_base(model.recipe, source, progress);
  } catch (const SettingError& error) {
    throw SettingError(error.key(), fmt::format("{} {}", kReason, error.problem()), error.info().kind);
  } catch (const FileError& error) {
    throw SettingError("model.source", fmt::format("{} {}", kReason, error.what()));
  }
}

std::vector<FileEntry> KeptTensors::entries() const {
  std::vector<FileEntry> entries;
  entries.reserve(base_.others().size());
  for (const StoredTensor& tensor : base_.others()) {
    entries.push_back({{tensor}, [this, &tensor](const ByteSink& sink) { stream_bytes(files(), tensor, sink); }});
  }
  return entries;
}

std::string KeptTensors::notice() const {
  return fmt::format(
      "The base model's {} tensors outside the text model, such as its vision weights, are copied unchanged.",
      base_.others().size());
}

void KeptTensors::copy_processor_files(const fs::path& folder) const {
  for (const char* file : kProcessorFiles) {
    const fs::path original = base_.folder() / file;
    if (!fs::exists(original)) continue;
    // The processor would prefer this template to the one that the model was trained with.
    Json settings = ModelConfig::read(original).values();
    const bool had_template = settings.erase("chat_template") > 0;
    replace_file(folder / file, had_template ? json_document(settings) : read_file(original));
  }
}

void KeptTensors::check(const fs::path& folder) const {
  const TensorReader written = TensorReader::open_model(folder);
  for (const StoredTensor& tensor : base_.others()) {
    const StoredTensor* copy = written.find(tensor.name);
    if (copy == nullptr || copy->dtype != tensor.dtype || copy->shape != tensor.shape ||
        checksum(written, *copy) != checksum(files(), tensor)) {
      throw FileError(folder, fmt::format("{} differs from the base model's.", tensor.name));
    }
  }
}

}  // namespace trainyard
