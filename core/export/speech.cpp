#include "export/speech.h"

#include <torch/csrc/jit/serialization/export.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "base/error.h"
#include "checkpoint/tensor_files.h"
#include "export/hf_export.h"
#include "export/metadata.h"
#include "export/read_back.h"
#include "model/source/audio_weights.h"

namespace trainyard {
namespace {

/// Writes a state dict in torch.save's format, loadable with weights_only=True.
void write_torch_file(const fs::path& path, const ExportContents& contents) {
  c10::Dict<std::string, Tensor> tensors;
  for (const ExportedTensor& each : contents.tensors) tensors.insert(each.name, contents.model.read(each.tensor));
  std::string pickle;
  torch::jit::Pickler pickler([&](const char* bytes, std::size_t size) { pickle.append(bytes, size); }, nullptr,
                              nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(tensors);
  pickler.stop();
  std::string archive;
  caffe2::serialize::PyTorchStreamWriter writer([&](const void* bytes, std::size_t size) {
    // A null pointer asks for a gap of `size` bytes.
    bytes != nullptr ? archive.append(static_cast<const char*>(bytes), size) : archive.append(size, 0);
    return size;
  });
  torch::jit::writeArchiveAndTensors("data", pickle.data(), pickle.size(), pickler.tensorData(), writer);
  writer.writeEndOfFile();
  replace_file(path, archive);
}

}  // namespace

AudioExport::AudioExport(const SavedModel& model, ModelWeights weights, ExportFormat format)
    : model_(model), contents_{.model = std::move(weights)}, for_mooer_(format == ExportFormat::kMooer) {
  if (format == ExportFormat::kGguf) throw InputError("GGUF cannot hold this speech model. Use hf, peft or mooer.");
  const EncoderSource& source = *model.source.encoder;
  const ModelSpec& spec = model.source.spec;
  const AudioWeights start(source, spec, {});
  for (TensorId id = 0; id < spec.tensors.size(); ++id) {
    const TensorSpec& tensor = spec.tensors[id];
    const bool is_in_encoder_files = format != ExportFormat::kHf && !tensor.trained && start.is_from_encoder_files(id);
    if (tensor.part == ModelPart::kMain || is_in_encoder_files) continue;
    contents_.tensors.push_back({id, tensor.name, &find_dtype("fp32")});
  }
}

std::vector<std::string> AudioExport::notices() const {
  const EncoderSource& source = *model_.source.encoder;
  if (!for_mooer_ || !source.encoder.is_whisper()) return {};
  std::vector<std::string> notices;
  if (source.settings.real_length) {
    notices.emplace_back("MooER pads every clip to 30 s, but this adapter was trained on unpadded clips.");
  }
  if (model_.source.spec.tensors[contents_.tensors.front().tensor].part == ModelPart::kEncoder) {
    notices.emplace_back("The encoder's tensors have transformers' names, which MooER's Whisper ignores.");
  }
  return notices;
}

std::int64_t AudioExport::write(const fs::path& folder, const fs::path& target, const ProgressSink& progress) const {
  const fs::path file = folder / (for_mooer_ ? kMooerAudioFile : kAudioFile);
  if (for_mooer_) {
    write_torch_file(file, contents_);
  } else {
    write_safetensors(file, contents_, contents_.tensors, progress);
  }
  EncoderSource described = *model_.source.encoder;
  described.settings.adapter = file.filename();
  described.name = path_from_export(described.name, target);
  described.weights.clear();
  scrub_local_paths(described.config);
  described.save(folder);

  const TensorReader written({file});
  for (const ExportedTensor& each : contents_.tensors) {
    const Tensor expected = contents_.model.read(each.tensor).flatten();
    const StoredTensor* stored = written.find(each.name);
    if (stored == nullptr || !read_elements(written, *stored, {0, stored->elements()}).equal(expected)) {
      reject_export(each.name + " differs from the checkpoint.");
    }
  }
  return std::ssize(contents_.tensors);
}

}  // namespace trainyard
