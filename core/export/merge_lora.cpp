#include "export/merge_lora.h"

#include <map>

#include <ATen/TensorOperators.h>
#include "model/families/families.h"
#include "model/parts/decoder_spec.h"
#include "ops/dora.h"

namespace trainyard {
namespace {

/// Returns rows of W + scale·B·A, or for stacked experts a range of their matrices.
Tensor updated_rows(const ModelWeights& trained, const AdapterSpec& adapter, Range rows) {
  const double scale = trained.spec.lora_scale();
  Tensor values = trained.rows(adapter.base, rows);
  if (adapter.experts > 0) {
    const Tensor a = trained.rows(adapter.a, rows);
    const Tensor b = trained.rows(adapter.b, rows);
    return adapter.transposed ? values.baddbmm_(a.mT(), b.mT(), 1, scale) : values.baddbmm_(b, a, 1, scale);
  }
  if (!adapter.transposed) return values.addmm_(trained.rows(adapter.b, rows), trained.read(adapter.a), 1, scale);
  values.t().addmm_(trained.read(adapter.b), trained.read(adapter.a).slice(1, rows.begin, rows.end), 1, scale);
  return values;
}

Tensor merged_rows(const ModelWeights& trained, const AdapterSpec& adapter, Range rows) {
  if (!adapter.magnitude) return updated_rows(trained, adapter, rows);
  if (!adapter.transposed) {
    const Tensor values = updated_rows(trained, adapter, rows);
    return values.mul_((trained.rows(*adapter.magnitude, rows) / as_divisors(values.norm(2, 1))).unsqueeze(1));
  }
  // An output is then a column, whose norm needs every row.
  const Tensor values = updated_rows(trained, adapter, {0, trained.spec.tensors[adapter.base].shape.front()});
  return values.mul_(trained.read(*adapter.magnitude) / as_divisors(values.norm(2, 0))).slice(0, rows.begin, rows.end);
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
  // The merged model has the same tensors in the same order, without the adapters'.
  std::vector<TensorId> bases;
  for (TensorId tensor = 0; tensor < job.trained.spec.tensors.size(); ++tensor) {
    if (!job.trained.spec.tensors[tensor].adapter) bases.push_back(tensor);
  }
  std::map<TensorId, AdapterSpec> adapters;
  for (const AdapterSpec& adapter : job.trained.spec.adapters()) adapters[adapter.base] = adapter;
  const auto values = [&job, bases, adapters](TensorId tensor, Range rows) {
    const auto found = adapters.find(bases[tensor]);
    return found == adapters.end() ? job.trained.rows(bases[tensor], rows)
                                   : merged_rows(job.trained, found->second, rows);
  };
  return {source, {source.spec, values}};
}

}  // namespace trainyard
