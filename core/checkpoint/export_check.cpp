#include "checkpoint/export_check.h"

#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/block.h"

namespace trainyard {
namespace {

constexpr std::string_view kSampleText = "The 7:15 to Zürich leaves from platform 12. Does it stop at the old yard?\n";

/// Returns the largest difference.
double compare_tensor(const ExportedTensor& exported, const Tensor& expected, const Tensor& actual) {
  if (actual.sizes() != expected.sizes()) reject_export(exported.name + " has another shape than in the checkpoint.");
  const NumberType& type = *exported.type;
  // Blocks run along the file's rows, which may be the columns here. No block's peak is above the tensor's.
  const double peak = std::max(expected.max().item<double>(), -expected.min().item<double>());
  const Tensors wanted = expected.flatten().split(kSliceElements);
  const Tensors found = actual.flatten().split(kSliceElements);
  double largest = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Tensor difference = found[i].sub(wanted[i]).abs_();
    const Tensor allowed = wanted[i].abs();
    if (type.is_quantised()) allowed.fill_(peak);
    allowed.mul_(type.relative_error).add_(type.absolute_error);
    const auto worst = difference.max().item<double>();
    if (!difference.le(allowed).all().item<bool>()) {
      reject_export(fmt::format("{} differs from the checkpoint by {:.3g}, which rounding to {} does not explain.",
                                exported.name, worst, type.name));
    }
    largest = std::max(largest, worst);
  }
  return largest;
}

ExportDifference compare_weights(const ExportContents& contents, const ModelWeights& reloaded,
                                 const ProgressSink& progress) {
  if (!std::ranges::equal(reloaded.spec.tensors, contents.model.spec.tensors, {}, &TensorSpec::name,
                          &TensorSpec::name)) {
    reject_export("Its config describes other tensors than it holds.");
  }
  ExportDifference difference{.tensors = std::ssize(contents.tensors)};
  Progress done{.task = "Reading it back", .total = contents.bytes(), .counts_bytes = true};
  for (const ExportedTensor& each : contents.tensors) {
    const double largest = compare_tensor(each, contents.model.values(each.tensor), reloaded.values(each.tensor));
    if (largest > difference.largest_in_weights) {
      difference.largest_in_weights = largest;
      difference.worst_tensor = each.name;
    }
    done.done += contents.bytes(each);
    if (progress) progress(done);
  }
  return difference;
}

MicroBatch sample_for(const ModelSource& source) {
  MicroBatch sample{.samples = {0}, .lengths = {1}};
  if (const auto* images = std::get_if<ImageFormat>(&source.format)) {
    sample.pixels.resize(images->picture_bytes());
    std::iota(sample.pixels.begin(), sample.pixels.end(), std::uint8_t{0});
    return sample;
  }
  const Decoder& decoder = source.spec.decoder();
  sample.ids = {0};
  for (const Token id : source.text().encode(kSampleText, false)) {
    if (id < decoder.vocabulary && std::ssize(sample.ids) < decoder.max_positions) sample.ids.push_back(id);
  }
  sample.lengths = {std::ssize(sample.ids)};
  sample.positions.resize(sample.ids.size());
  std::iota(sample.positions.begin(), sample.positions.end(), 0);
  sample.loss_rows = sample.positions;
  return sample;
}

void load_block(const ModelWeights& model, std::size_t block, Weights& weights) {
  std::ranges::fill(weights, Weight{});
  for (const TensorGroup& group : model.spec.blocks[block]) {
    Tensors parts;
    for (const TensorId tensor : group) parts.push_back(model.values(tensor));
    weights[group.front()].value = parts.size() == 1 ? parts.front() : at::cat(parts);
  }
}

Tensor logits_block_by_block(const ModelWeights& model, const MicroBatch& sample, const std::string& task,
                             const ProgressSink& progress) {
  const Batch batch =
      make_batch(sample, make_inference_plan(model.spec, Precision::kFp32, Backend::cpu()), at::kCPU, std::nullopt);
  Weights weights(model.spec.tensors.size());
  const Model blocks = build_model(model.spec, weights);
  Progress done{.task = task, .total = std::ssize(blocks.body)};
  Tensors flow;
  for (const std::unique_ptr<Block>& block : blocks.body) {
    load_block(model, done.done++, weights);
    flow = block->forward(flow, batch);
    for (Tensor& activation : flow) activation = activation.detach();
    if (progress) progress(done);
  }
  load_block(model, blocks.body.size(), weights);
  return blocks.head->logits(flow, batch).detach();
}

}  // namespace

void reject_export(const std::string& problem) {
  throw std::runtime_error("The export failed its check, so nothing was written. " + problem);
}

ExportDifference check_export(const ExportJob& job, const Exporter& exporter, const fs::path& folder) {
  try {
    const ModelWeights reloaded = exporter.reload(folder);
    ExportDifference difference = compare_weights(exporter.contents(), reloaded, job.progress);

    const MicroBatch sample = sample_for(job.model.source);
    const Tensor expected = logits_block_by_block(job.trained, sample, "Trying the checkpoint", job.progress);
    const Tensor actual = logits_block_by_block(reloaded, sample, "Trying the export", job.progress);
    difference.largest_in_logits = actual.sub(expected).abs_().max().item<double>();
    difference.positions = expected.size(0);
    difference.same_choices = actual.argmax(1).eq(expected.argmax(1)).sum().item<std::int64_t>();
    return difference;
  } catch (const InputError& error) {
    // The user's input was sound, or nothing would have been written.
    reject_export(error.what());
  }
}

}  // namespace trainyard
