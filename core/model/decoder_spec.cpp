#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "model/model_spec.h"

// Builds a decoder's ModelSpec: its tensors, blocks and LoRA adapters.

namespace trainyard {
namespace {

constexpr std::string_view kAllLinear = "all-linear";

/// As in peft, a target matches a suffix of the module's name.
bool matches_target(const std::string& target, const std::string& module) {
  return module == target || module.ends_with("." + target);
}

class SpecBuilder {
 public:
  SpecBuilder(const Decoder& decoder, const std::optional<LoraSettings>& lora)
      : decoder_(decoder), spec_{.lora = lora}, net_{.decoder = decoder} {}

  ModelSpec build() && {
    add_embedding();
    for (std::int64_t layer = 0; layer < decoder_.num_layers; ++layer) add_layer(layer);
    add_head();
    spec_.net = std::move(net_);
    return std::move(spec_);
  }

 private:
  [[nodiscard]] std::string in_body(const std::string& name) const { return decoder_.names.body + "." + name; }

  TensorId declare(std::string name, std::vector<std::int64_t> shape, Init init, bool adapter = false) {
    const std::string body = in_body("");
    std::string bare_name = name.starts_with(body) ? name.substr(body.size()) : "";
    const bool trained = adapter || is_fully_trained(name);
    spec_.tensors.push_back({std::move(name), std::move(shape), init, trained, adapter, std::move(bare_name)});
    return spec_.tensors.size() - 1;
  }

  TensorId use(TensorId tensor) {
    spec_.blocks.back().push_back({tensor});
    return tensor;
  }

  TensorId add_embedding_weight(const std::string& module, std::int64_t rows) {
    return use(declare(module + ".weight", {rows, decoder_.hidden_size}, {Init::Kind::kNormal, decoder_.init_std}));
  }

  NormSpec add_norm(const std::string& module) {
    NormSpec norm{use(declare(module + ".weight", {decoder_.hidden_size}, {.value = 1}))};
    if (decoder_.norm == NormKind::kLayer) norm.bias = use(declare(module + ".bias", {decoder_.hidden_size}, {}));
    return norm;
  }

  std::optional<NormSpec> add_qk_norm(const std::string& prefix, const std::string& module) {
    if (module.empty()) return std::nullopt;
    return NormSpec{use(declare(prefix + module + ".weight", {decoder_.head_dim}, {.value = 1}))};
  }

  [[nodiscard]] bool is_fully_trained(const std::string& name) const {
    return !spec_.lora || std::ranges::any_of(spec_.lora->train_modules,
                                              [&](const auto& module) { return module_contains(module, name); });
  }

  /// all-linear matches only the linear modules inside the layers.
  [[nodiscard]] bool adapts(const std::string& module, bool in_layer) const {
    return !is_fully_trained(module) && std::ranges::any_of(spec_.lora->targets, [&](const auto& target) {
      return target == kAllLinear ? in_layer : matches_target(target, module);
    });
  }

  AdapterSpec add_adapter(const std::string& module, TensorId base, std::int64_t inputs, std::int64_t outputs) {
    const Init peft_init{Init::Kind::kUniform, 1 / std::sqrt(static_cast<double>(inputs))};
    return {module, base, use(declare(module + ".lora_A.weight", {spec_.lora->rank, inputs}, peft_init, true)),
            use(declare(module + ".lora_B.weight", {outputs, spec_.lora->rank}, {}, true))};
  }

  /// For an embedding, peft initializes A to zero instead of B.
  std::optional<AdapterSpec> adapt_embedding(const std::string& module, TensorId embedding) {
    if (!adapts(module, false)) return std::nullopt;
    const std::int64_t rank = spec_.lora->rank;
    const std::int64_t rows = spec_.tensors[embedding].shape.front();
    return AdapterSpec{
        .module = module,
        .base = embedding,
        .a = use(declare(module + ".lora_embedding_A", {rank, rows}, {}, true)),
        .b = use(declare(module + ".lora_embedding_B", {decoder_.hidden_size, rank}, {Init::Kind::kNormal, 1}, true)),
        .transposed = true};
  }

  void require_all_or_none_trained(const TensorGroup& weights, const std::vector<std::string>& modules) const {
    const auto is_trained = [&](TensorId tensor) { return spec_.tensors[tensor].trained; };
    if (std::ranges::any_of(weights, is_trained) && !std::ranges::all_of(weights, is_trained)) {
      throw SettingError(
          "model.lora.train_modules",
          fmt::format("{} are fused into one matmul. List all of them, or none.", fmt::join(modules, " and ")));
    }
  }

  /// `output_sizes` has one entry per module. A single fused module gets their sum.
  LinearSpec add_linear(const std::string& prefix, const std::vector<std::string>& modules, std::int64_t inputs,
                        std::vector<std::int64_t> output_sizes, bool bias, double init_std) {
    if (modules.size() == 1) output_sizes = {std::reduce(output_sizes.begin(), output_sizes.end())};
    LinearSpec linear;
    std::int64_t first_output = 0;
    for (std::size_t part = 0; part < modules.size(); ++part) {
      const std::string module = prefix + modules[part];
      const std::int64_t outputs = output_sizes[part];
      const auto shape = decoder_.transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs};
      linear.weights.push_back(declare(module + ".weight", shape, {Init::Kind::kNormal, init_std}));
      if (bias) linear.biases.push_back(declare(module + ".bias", {outputs}, {}));
      if (adapts(module, true)) {
        AdapterSpec& adapter =
            linear.adapters.emplace_back(add_adapter(module, linear.weights.back(), inputs, outputs));
        adapter.first_output = first_output;
        adapter.transposed = decoder_.transposed;
      }
      first_output += outputs;
    }
    require_all_or_none_trained(linear.weights, modules);
    spec_.blocks.back().push_back(linear.weights);
    if (bias) spec_.blocks.back().push_back(linear.biases);
    return linear;
  }

  void add_embedding() {
    spec_.blocks.emplace_back();
    net_.embed_tokens = add_embedding_weight(in_body(decoder_.names.embed_tokens), decoder_.vocab_size);
    net_.tokens_adapter = adapt_embedding(in_body(decoder_.names.embed_tokens), net_.embed_tokens);
    if (decoder_.rope_inv_freq.empty()) {
      net_.embed_positions = add_embedding_weight(in_body(decoder_.names.embed_positions), decoder_.max_positions);
      net_.positions_adapter = adapt_embedding(in_body(decoder_.names.embed_positions), *net_.embed_positions);
    }
  }

  void add_layer(std::int64_t index) {
    const Decoder& d = decoder_;
    const std::string prefix = in_body(fmt::format("{}.{}.", d.names.layers, index));
    const std::int64_t q_size = d.num_heads * d.head_dim;
    const std::int64_t kv_size = d.num_kv_heads * d.head_dim;
    const std::vector<std::int64_t> up_sizes(d.activation == Activation::kSwiglu ? 2 : 1, d.intermediate_size);

    spec_.blocks.emplace_back();
    net_.layers.push_back({
        add_norm(prefix + d.names.attn_norm),
        add_linear(prefix, d.names.qkv_proj, d.hidden_size, {q_size, kv_size, kv_size}, d.attention_bias, d.init_std),
        add_qk_norm(prefix, d.names.q_norm),
        add_qk_norm(prefix, d.names.k_norm),
        add_linear(prefix, {d.names.o_proj}, q_size, {d.hidden_size}, d.o_proj_bias, d.residual_init_std),
        add_norm(prefix + d.names.mlp_norm),
        add_linear(prefix, d.names.up_proj, d.hidden_size, up_sizes, d.mlp_bias, d.init_std),
        add_linear(prefix, {d.names.down_proj}, d.intermediate_size, {d.hidden_size}, d.mlp_bias, d.residual_init_std),
    });
  }

  void add_head() {
    spec_.blocks.emplace_back();
    net_.final_norm = add_norm(in_body(decoder_.names.final_norm));
    const std::string& head = decoder_.names.head;
    // peft adapts only one use of a tied weight, so the head must be untied.
    const auto changes = [&](const std::string& module) { return is_fully_trained(module) || adapts(module, false); };
    if (spec_.lora && (changes(head) || changes(in_body(decoder_.names.embed_tokens)))) net_.decoder.tied = false;
    if (net_.decoder.tied) {
      net_.head = use(net_.embed_tokens);
      spec_.tensors[net_.embed_tokens].tied_name = head + ".weight";
      return;
    }
    net_.head = add_embedding_weight(head, decoder_.vocab_size);
    if (decoder_.tied) spec_.tensors[net_.head].copy_of = net_.embed_tokens;
    if (adapts(head, false))
      net_.head_adapter = add_adapter(head, net_.head, decoder_.hidden_size, decoder_.vocab_size);
  }

  const Decoder& decoder_;
  ModelSpec spec_;
  DecoderSpec net_;
};

/// Returns the last component of each module's name, for error messages.
std::set<std::string> module_choices(const ModelSpec& spec, bool matrices_only) {
  std::set<std::string> choices = {spec.decoder().names.head};
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.adapter || (matrices_only && tensor.shape.size() != 2)) continue;
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    choices.insert(module.substr(module.rfind('.') + 1));
  }
  return choices;
}

void check_train_modules(const ModelSpec& spec) {
  for (const std::string& module : spec.lora->train_modules) {
    const auto contains = [&](const TensorSpec& tensor) {
      return !tensor.adapter && module_contains(module, tensor.name.substr(0, tensor.name.rfind('.')));
    };
    if (std::ranges::any_of(spec.tensors, contains)) continue;
    throw SettingError("model.lora.train_modules", fmt::format("This model has no module '{}'. Use any of {}.", module,
                                                               fmt::join(module_choices(spec, false), ", ")));
  }
}

void check_lora_targets(const ModelSpec& spec) {
  const std::vector<AdapterSpec> adapters = spec.adapters();
  for (const std::string& target : spec.lora->targets) {
    const auto adapts = [&](const AdapterSpec& adapter) { return matches_target(target, adapter.module); };
    if (target == kAllLinear || std::ranges::any_of(adapters, adapts)) continue;
    const auto trains = [&](const TensorSpec& tensor) {
      return tensor.trained && matches_target(target + ".weight", tensor.name);
    };
    if (std::ranges::any_of(spec.tensors, trains)) {
      throw SettingError("model.lora.targets",
                         fmt::format("model.lora.train_modules trains all of '{}', so it cannot have an adapter too. "
                                     "List it in only one of the two settings.",
                                     target));
    }
    throw SettingError("model.lora.targets",
                       fmt::format("LoRA cannot adapt '{}' in this model. Use all-linear, or any of {}.", target,
                                   fmt::join(module_choices(spec, true), ", ")));
  }
  if (adapters.empty()) {
    throw SettingError("model.lora.targets", "No module is left to adapt. Name at least one, or use all-linear.");
  }
}

}  // namespace

bool module_contains(const std::string& module, const std::string& name) {
  return ("." + name + ".").find("." + module + ".") != std::string::npos;
}

ModelSpec make_model_spec(const Decoder& decoder, const std::optional<LoraSettings>& lora) {
  ModelSpec spec = SpecBuilder(decoder, lora).build();
  if (lora) {
    check_train_modules(spec);
    check_lora_targets(spec);
  }
  return spec;
}

}  // namespace trainyard
