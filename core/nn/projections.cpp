#include "kernels/kv_cache.h"
#include "nn/modules.h"
#include "ops/linear.h"

namespace trainyard {

Tensor DecoderModules::project(const Recomputable& x, const LinearSpec& module, const Batch& batch) const {
  Linear layer{.weight = &weights[module.weights.front()],
               .bias = module.biases.empty() ? nullptr : &weights[module.biases.front()],
               .transposed = net.decoder.transposed};
  for (const AdapterSpec& adapter : module.adapters) {
    layer.adapters.push_back({&weights[adapter.a], &weights[adapter.b], adapter.first_output, spec.lora_scale(),
                              dropout(spec.lora->dropout, adapter.a, batch)});
    if (!adapter.magnitude) continue;
    layer.adapters.back().magnitude = &weights[*adapter.magnitude];
    if (batch.kv_cache != nullptr) layer.adapters.back().cached_norms = &batch.kv_cache->memo(*adapter.magnitude);
  }
  return linear(x, layer);
}

Tensor DecoderModules::project_and_drop(const Recomputable& x, const LinearSpec& module, const Batch& batch) const {
  return apply_dropout(project(x, module, batch), dropout(net.decoder.residual_dropout, module.weights.front(), batch));
}

}  // namespace trainyard
