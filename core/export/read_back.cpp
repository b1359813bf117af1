#include "export/read_back.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "nn/block.h"

namespace trainyard {
namespace {

constexpr std::string_view kSampleText = "The 7:15 to Zürich leaves from platform 12. Does it stop at the old yard?\n";

/// Returns the largest difference.
double compare_rows(const ExportedTensor& exported, const Tensor& expected, const Tensor& actual) {
  const Dtype& dtype = *exported.dtype;
  // Quantization blocks run along the file's rows, which may be columns here, so the slice's absmax bounds each
  // block's.
  const double absmax = std::max(expected.max().item<double>(), -expected.min().item<double>());
  const Tensors wanted = expected.flatten().split(kSliceElements);
  const Tensors found = actual.flatten().split(kSliceElements);
  double max_difference = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const Tensor difference = found[i].sub(wanted[i]).abs_();
    const Tensor allowed = wanted[i].abs();
    if (dtype.is_quantized()) allowed.fill_(absmax);
    allowed.mul_(dtype.relative_error).add_(dtype.absolute_error);
    const auto worst = difference.max().item<double>();
    if (!difference.le(allowed).all().item<bool>()) {
      reject_export(fmt::format("{} differs from the checkpoint by {:.3g}, which rounding to {} does not explain.",
                                exported.name, worst, dtype.name));
    }
    max_difference = std::max(max_difference, worst);
  }
  return max_difference;
}

ExportDifference compare_weights(const ExportContents& contents, const ModelWeights& reloaded,
                                 const ProgressSink& progress) {
  if (!std::ranges::equal(reloaded.spec.tensors, contents.model.spec.tensors, {}, &TensorSpec::name,
                          &TensorSpec::name)) {
    reject_export("Its config does not match its tensors.");
  }
  ExportDifference difference{.tensors = std::ssize(contents.tensors)};
  Progress done{.task = "Verifying the export", .total = contents.bytes(), .counts_bytes = true};
  for (const ExportedTensor& each : contents.tensors) {
    if (reloaded.spec.tensors[each.tensor].shape != contents.model.spec.tensors[each.tensor].shape) {
      reject_export(each.name + " has a different shape in the checkpoint.");
    }
    for (const Range rows : contents.model.pieces(each.tensor)) {
      const double max_difference =
          compare_rows(each, contents.model.rows(each.tensor, rows), reloaded.rows(each.tensor, rows));
      if (max_difference <= difference.max_weight_difference) continue;
      difference.max_weight_difference = max_difference;
      difference.worst_tensor = each.name;
    }
    done.done += contents.bytes(each);
    if (progress) progress(done);
  }
  return difference;
}

MicroBatch sample_for(const ModelSource& source) {
  MicroBatch sample{.samples = {0}, .lengths = {1}};
  if (const auto* images = source.format_if<ImageFormat>()) {
    sample.pixels.resize(images->image_bytes());
    std::iota(sample.pixels.begin(), sample.pixels.end(), std::uint8_t{0});
    return sample;
  }
  const Decoder& decoder = source.spec.decoder();
  sample.ids = {0};
  for (const Token id : source.text().encode(kSampleText, false)) {
    if (id < decoder.vocab_size && std::ssize(sample.ids) < decoder.max_positions) sample.ids.push_back(id);
  }
  sample.lengths = {std::ssize(sample.ids)};
  sample.positions.resize(sample.ids.size());
  std::iota(sample.positions.begin(), sample.positions.end(), 0);
  sample.loss_rows = sample.positions;
  return sample;
}

/// Reads piece by piece, so that stacked experts are in memory only once.
Tensor load_tensor(const ModelWeights& model, TensorId tensor) {
  const std::vector<Range> pieces = model.pieces(tensor);
  if (pieces.size() == 1) return model.read(tensor);
  Tensor values = at::empty(model.spec.tensors[tensor].shape, at::kFloat);
  for (const Range rows : pieces) values.slice(0, rows.begin, rows.end).copy_(model.rows(tensor, rows));
  return values;
}

/// Skips the tables with a row per token, which are never loaded in full.
void load_block(const ModelWeights& model, std::size_t block, Weights& weights) {
  std::ranges::fill(weights, Weight{});
  for (const TensorGroup& group : model.spec.blocks[block]) {
    if (is_token_table(model.spec, group.front())) continue;
    Tensors parts;
    for (const TensorId tensor : group) parts.push_back(load_tensor(model, tensor));
    weights[group.front()].value = parts.size() == 1 ? parts.front() : at::cat(parts);
  }
}

/// Loads only the embedding rows that the sample uses, and remaps the batch's ids to them.
void load_used_rows(const ModelWeights& model, const DecoderSpec& net, const MicroBatch& sample, Batch& batch,
                    Weights& weights) {
  const auto load = [&](TensorId table) {
    Tensors rows;
    for (const Token id : sample.ids) rows.push_back(model.rows(table, {id, id + 1}));
    weights[table].value = at::cat(rows);
  };
  load(net.embed_tokens);
  if (net.layer_inputs) load(net.layer_inputs->table);
  if (net.tokens_adapter) {
    Tensor& columns = weights[net.tokens_adapter->a].value;
    columns = columns.index_select(1, batch.ids);
  }
  batch.ids = at::arange(batch.ids.numel(), batch.ids.options());
}

Tensor logits_slice_by_slice(const ModelWeights& model, const DecoderSpec& net, const Head& head,
                             const Tensors& activations, const Batch& batch, Weights& weights) {
  Tensor logits = at::empty({batch.loss_rows.numel(), net.decoder.vocab_size}, at::kFloat);
  for (const Range rows : model.pieces(net.head)) {
    weights[net.head].value = model.rows(net.head, rows);
    if (net.head_adapter) weights[net.head_adapter->b].value = model.rows(net.head_adapter->b, rows);
    logits.slice(1, rows.begin, rows.end).copy_(head.logits(activations, batch).detach());
  }
  return logits;
}

Tensor logits_block_by_block(const ModelWeights& model, const MicroBatch& sample, const std::string& task,
                             const ProgressSink& progress) {
  Batch batch = make_batch(sample, model.spec, Precision::kFp32, at::kCPU, std::nullopt);
  const auto* net = std::get_if<DecoderSpec>(&model.spec.net);
  Weights weights(model.spec.tensors.size());
  const Model blocks = build_model(model.spec, weights);
  Progress done{.task = task, .total = std::ssize(blocks.body)};
  Tensors activations;
  for (const std::unique_ptr<Block>& block : blocks.body) {
    load_block(model, done.done, weights);
    if (net != nullptr && done.done == 0) load_used_rows(model, *net, sample, batch, weights);
    activations = block->forward(activations, batch);
    for (Tensor& activation : activations) activation = activation.detach();
    ++done.done;
    if (progress) progress(done);
  }
  load_block(model, blocks.body.size(), weights);
  if (net == nullptr) return blocks.head->logits(activations, batch).detach();
  return logits_slice_by_slice(model, *net, *blocks.head, activations, batch, weights);
}

}  // namespace

void reject_export(const std::string& problem) {
  throw std::runtime_error("The export failed its check, so nothing was written. " + problem);
}

ExportDifference check_export(const ExportJob& job, const Exporter& exporter, const fs::path& folder) {
  try {
    const ModelWeights reloaded = exporter.reload(folder);
    ExportDifference difference = compare_weights(exporter.contents(), reloaded, job.progress);
    if (job.model.source.weights.empty()) return difference;

    const MicroBatch sample = sample_for(job.model.source);
    const Tensor expected =
        logits_block_by_block(job.trained, sample, "Computing the checkpoint's logits", job.progress);
    const Tensor actual = logits_block_by_block(reloaded, sample, "Computing the export's logits", job.progress);
    difference.positions = expected.size(0);
    difference.same_argmax = actual.argmax(1).eq(expected.argmax(1)).sum().item<std::int64_t>();
    difference.max_logit_difference = actual.sub_(expected).abs_().max().item<double>();
    return difference;
  } catch (const InputError& error) {
    // The user's input was already validated, so this error is the export's.
    reject_export(error.what());
  }
}

}  // namespace trainyard
