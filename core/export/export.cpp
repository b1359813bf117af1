#include "export/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "export/format.h"
#include "export/kept_tensors.h"
#include "export/read_back.h"
#include "export/speech.h"
#include "export/staging_folder.h"

namespace trainyard {
namespace {

bool is_adapter_only(ExportFormat format) { return format == ExportFormat::kPeft || format == ExportFormat::kMooer; }

const Dtype& choose_dtype(const SavedModel& model, const ExportOptions& options) {
  if (!options.dtype.empty()) return find_dtype(options.dtype);
  // Adapters train in fp32 under any precision.
  if (is_adapter_only(options.format)) return find_dtype("fp32");
  // Merging into 16 bits rounds away part of LoRA's update, and a model that trained on the CPU is small.
  if (model.source.spec.lora && model.recipe.parallel.device == DeviceType::kCpu) return find_dtype("fp32");
  const Precision trained = model.recipe.train.precision;
  if (trained == Precision::kBf16) return find_dtype("bf16");
  return find_dtype(trained == Precision::kFp16 ? "fp16" : "fp32");
}

fs::path absolute_target(const fs::path& target) {
  if (target.empty()) throw InputError("--out is empty. Give a path for the export.");
  const fs::path path = fs::weakly_canonical(fs::absolute(target));
  return path.has_filename() ? path : path.parent_path();
}

std::unique_ptr<Exporter> make_exporter(ExportFormat format, const ExportJob& job) {
  if (format == ExportFormat::kGguf) return gguf_exporter(job);
  return format == ExportFormat::kHf ? hf_exporter(job) : peft_exporter(job);
}

}  // namespace

bool is_token_table(const ModelSpec& spec, TensorId tensor) {
  const auto* net = std::get_if<DecoderSpec>(&spec.net);
  return net != nullptr && (tensor == net->embed_tokens || tensor == net->head ||
                            (net->layer_inputs && tensor == net->layer_inputs->table));
}

std::vector<Range> ModelWeights::pieces(TensorId tensor) const {
  const std::vector<std::int64_t>& shape = spec.tensors[tensor].shape;
  if (shape.size() != 3 && !is_token_table(spec, tensor)) return {{0, shape.front()}};
  const std::int64_t width = spec.tensors[tensor].elements() / shape.front();
  const std::int64_t rows_per_slice = std::max<std::int64_t>(1, kSliceElements / width);
  std::vector<Range> slices;
  for (std::int64_t first = 0; first < shape.front(); first += rows_per_slice) {
    slices.push_back({first, std::min(first + rows_per_slice, shape.front())});
  }
  return slices;
}

ExportReport export_model(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress) {
  const fs::path target = absolute_target(options.target);
  const bool is_file = options.format == ExportFormat::kGguf && names_gguf_file(target);
  (is_file ? require_free_file : require_free_folder)(target);
  if (options.format == ExportFormat::kHf) require_kept_tensors(model, progress);

  const WeightSource weights(model.recipe, model.source, model.checkpoint, progress);
  const auto values = [&](TensorId tensor, Range rows) { return weights.rows(tensor, rows); };
  SavedModel main = model;
  std::optional<AudioExport> audio;
  if (model.source.encoder) {
    audio.emplace(model, ModelWeights{model.source.spec, values}, options.format);
    main.source = model.source.language_model();
  } else if (options.format == ExportFormat::kMooer) {
    throw InputError("--format mooer is for speech models. Use hf, peft or gguf.");
  }
  const auto main_folder = [&](const fs::path& root) {
    return options.format == ExportFormat::kMooer ? root / kMooerLoraFolder : root;
  };
  const ExportJob job{.model = main,
                      .trained = {main.source.spec, values},
                      .dtype = choose_dtype(model, options),
                      .shard_bytes = options.shard_bytes,
                      .target = main_folder(target),
                      .progress = progress,
                      .base_name = options.base_name};
  const std::unique_ptr<Exporter> exporter = make_exporter(options.format, job);

  StagingFolder staging(target, exporter->bytes() + (audio ? audio->bytes() : 0));
  fs::create_directories(main_folder(staging.folder()));
  exporter->write(main_folder(staging.folder()));
  ExportReport report{.path = target,
                      .dtype = std::string(job.dtype.name),
                      .difference = check_export(job, *exporter, main_folder(staging.folder())),
                      .notices = exporter->notices()};
  if (model.checkpoint) report.step = model.checkpoint->position.step;
  if (audio) {
    report.difference.tensors += audio->write(staging.folder(), target, progress);
    std::ranges::move(audio->notices(), std::back_inserter(report.notices));
  }
  if (model.recipe.model.quantize == Quantization::kNf4) {
    report.notices.emplace_back(
        is_adapter_only(options.format)
            ? "This adapter was trained on NF4 weights, so its outputs differ slightly on unquantized ones. --format "
              "hf merges it into the dequantized NF4 weights."
            : "The base weights in this export are the dequantized NF4 weights that the adapter was trained on.");
  }
  report.files = is_file ? staging.publish_file(kModelfile) : staging.publish_folder();
  for (const fs::path& file : report.files) report.bytes += static_cast<std::int64_t>(fs::file_size(file));
  return report;
}

}  // namespace trainyard
