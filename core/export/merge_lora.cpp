#include "export/merge_lora.h"

#include <algorithm>

#include "model/families/families.h"
#include "model/parts/decoder_spec.h"

namespace trainyard {
namespace {

Tensor merged_rows(const ModelWeights& trained, const std::string& name, Range rows) {
  const ModelSpec& spec = trained.spec;
  const TensorId tensor = std::ranges::find(spec.tensors, name, &TensorSpec::name) - spec.tensors.begin();
  Tensor values = trained.rows(tensor, rows);
  for (const AdapterSpec& adapter : spec.adapters()) {
    if (adapter.base != tensor) continue;
    if (adapter.transposed) {
      values.t().addmm_(trained.read(adapter.b), trained.read(adapter.a).slice(1, rows.begin, rows.end), 1,
                        spec.lora_scale());
    } else {
      values.addmm_(trained.rows(adapter.b, rows), trained.read(adapter.a), 1, spec.lora_scale());
    }
  }
  return values;
}

/// Where a tensor starts inside a fused tensor.
struct Part {
  TensorId tensor = 0;
  std::int64_t first_row = 0;
};

/// Locates each tensor of `split` in `fused`. The two are the same decoder under different names, so their tensor
/// groups correspond one to one.
std::vector<Part> find_parts(const ModelSpec& split, const ModelSpec& fused) {
  std::vector<Part> parts(split.tensors.size());
  for (std::size_t block = 0; block < split.blocks.size(); ++block) {
    for (std::size_t group = 0; group < split.blocks[block].size(); ++group) {
      auto fused_tensor = fused.blocks[block][group].begin();
      std::int64_t row = 0;
      for (const TensorId tensor : split.blocks[block][group]) {
        if (row == fused.tensors[*fused_tensor].shape.front()) {
          ++fused_tensor;
          row = 0;
        }
        parts[tensor] = {*fused_tensor, row};
        row += split.tensors[tensor].shape.front();
      }
    }
  }
  return parts;
}

}  // namespace

MergedModel for_transformers(MergedModel model) {
  ModelSource& source = model.source;
  if (source.config.value("model_type", "") != "qwen") return model;
  source.config = qwen_as_qwen2(ModelConfig(source.name, source.config));
  source.spec = make_model_spec(read_decoder(ModelConfig(source.name, source.config)), std::nullopt);
  const auto values = [parts = find_parts(source.spec, model.weights.spec), fused = model.weights.rows](TensorId tensor,
                                                                                                        Range rows) {
    return fused(parts[tensor].tensor, rows.relative_to(-parts[tensor].first_row));
  };
  return {source, {source.spec, values}};
}

MergedModel merge_lora(const ExportJob& job) {
  ModelSource source = job.model.source;
  if (!source.spec.lora) return {source, job.trained};
  if (source.spec.unties_head()) source.config["tie_word_embeddings"] = false;
  source.spec = make_model_spec(source.spec.decoder(), std::nullopt);
  const auto values = [&job, tensors = source.spec.tensors](TensorId tensor, Range rows) {
    return merged_rows(job.trained, tensors[tensor].name, rows);
  };
  return {source, {source.spec, values}};
}

}  // namespace trainyard
