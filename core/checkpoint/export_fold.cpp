#include "checkpoint/export_fold.h"

#include <algorithm>

namespace trainyard {
namespace {

Tensor folded_values(const ModelWeights& trained, const std::string& name) {
  const ModelSpec& spec = trained.spec;
  const TensorId tensor = std::ranges::find(spec.tensors, name, &TensorSpec::name) - spec.tensors.begin();
  Tensor values = trained.values(tensor);
  for (const AdapterSpec& adapter : spec.adapters()) {
    if (adapter.base != tensor) continue;
    (spec.decoder().transposed ? values.t() : values)
        .addmm_(trained.values(adapter.b), trained.values(adapter.a), 1, spec.lora_scale());
  }
  return values;
}

}  // namespace

FoldedModel fold_adapters(const ExportJob& job) {
  ModelSource source = job.model.source;
  if (!source.spec.lora) return {source, job.trained};
  source.spec = describe_tensors(source.spec.decoder(), std::nullopt);
  const auto values = [&job, tensors = source.spec.tensors](TensorId tensor) {
    return folded_values(job.trained, tensors[tensor].name);
  };
  return {source, {source.spec, values}};
}

}  // namespace trainyard
