#include "export/export.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "checkpoint/weight_source.h"
#include "export/format.h"
#include "export/read_back.h"
#include "export/speech.h"
#include "export/staging_folder.h"

namespace trainyard {
namespace {

bool holds_adapter_alone(ExportFormat format) {
  return format == ExportFormat::kPeft || format == ExportFormat::kMooer;
}

const NumberType& choose_type(const SavedModel& model, const ExportOptions& options) {
  if (!options.dtype.empty()) return number_type(options.dtype);
  // Adapters train in fp32 under any precision.
  const Precision trained = holds_adapter_alone(options.format) ? Precision::kFp32 : model.recipe.train.precision;
  if (trained == Precision::kBf16) return number_type("bf16");
  return number_type(trained == Precision::kFp16 ? "fp16" : "fp32");
}

fs::path whole_path(const fs::path& target) {
  if (target.empty()) throw InputError("--out is empty. Name where the export should go.");
  const fs::path path = fs::weakly_canonical(fs::absolute(target));
  return path.has_filename() ? path : path.parent_path();
}

std::unique_ptr<Exporter> make_exporter(ExportFormat format, const ExportJob& job) {
  if (format == ExportFormat::kGguf) return gguf_exporter(job);
  return format == ExportFormat::kHf ? hf_exporter(job) : peft_exporter(job);
}

}  // namespace

std::vector<Range> ModelWeights::pieces(TensorId tensor) const {
  const std::vector<std::int64_t>& shape = spec.tensors[tensor].shape;
  const auto* net = std::get_if<DecoderSpec>(&spec.net);
  if (net == nullptr || (tensor != net->tokens && tensor != net->head)) return {{0, shape.front()}};
  const std::int64_t at_once = std::max<std::int64_t>(1, kSliceElements / shape.back());
  std::vector<Range> slices;
  for (std::int64_t first = 0; first < shape.front(); first += at_once) {
    slices.push_back({first, std::min(first + at_once, shape.front())});
  }
  return slices;
}

ExportReport export_model(const SavedModel& model, const ExportOptions& options, const ProgressSink& progress) {
  const fs::path target = whole_path(options.target);
  const bool is_file = options.format == ExportFormat::kGguf && names_gguf_file(target);
  (is_file ? require_free_file : require_free_folder)(target);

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
  const auto main_folder = [&](const fs::path& whole) {
    return options.format == ExportFormat::kMooer ? whole / kMooerLoraFolder : whole;
  };
  const ExportJob job{.model = main,
                      .trained = {main.source.spec, values},
                      .type = choose_type(model, options),
                      .shard_bytes = options.shard_bytes,
                      .target = main_folder(target),
                      .progress = progress,
                      .base_name = options.base_name};
  const std::unique_ptr<Exporter> exporter = make_exporter(options.format, job);

  ExportDraft draft(target, exporter->contents().bytes() + (audio ? audio->bytes() : 0));
  fs::create_directories(main_folder(draft.folder()));
  exporter->write(main_folder(draft.folder()));
  ExportReport report{.path = target,
                      .dtype = std::string(job.type.name),
                      .difference = check_export(job, *exporter, main_folder(draft.folder())),
                      .notices = exporter->notices()};
  if (model.checkpoint) report.step = model.checkpoint->position.step;
  if (audio) {
    report.difference.tensors += audio->write(draft.folder(), target, progress);
    std::ranges::move(audio->notices(), std::back_inserter(report.notices));
  }
  if (model.recipe.model.quantize == Quantization::kNf4) {
    report.notices.emplace_back(holds_adapter_alone(options.format)
                                    ? "This adapter was trained on NF4 weights, and answers a little differently on "
                                      "others. --format hf folds it into those that it was trained on."
                                    : "The base's matrices have the NF4 values that the adapter was trained on.");
  }
  report.files = is_file ? draft.publish_file(kModelfile) : draft.publish_folder();
  for (const fs::path& file : report.files) report.bytes += static_cast<std::int64_t>(fs::file_size(file));
  return report;
}

}  // namespace trainyard
