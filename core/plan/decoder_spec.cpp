#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "plan/model_spec.h"

namespace trainyard {
namespace {

/// As in peft, a target is the end of a module's name.
bool names_module(const std::string& target, const std::string& module) {
  return target == "all-linear" || module == target || module.ends_with("." + target);
}

class SpecBuilder {
 public:
  SpecBuilder(const Decoder& decoder, const std::optional<LoraSettings>& lora)
      : decoder_(decoder), spec_{.lora = lora}, net_{.decoder = decoder} {}

  ModelSpec build() && {
    add_embedding();
    for (std::int64_t layer = 0; layer < decoder_.layers; ++layer) add_layer(layer);
    add_head();
    spec_.net = std::move(net_);
    return std::move(spec_);
  }

 private:
  [[nodiscard]] std::string in_body(const std::string& name) const { return decoder_.names.body + "." + name; }

  TensorId declare(std::string name, std::vector<std::int64_t> shape, Init init, bool adapter = false) {
    const std::string body = in_body("");
    std::string bare_name = name.starts_with(body) ? name.substr(body.size()) : "";
    spec_.tensors.push_back(
        {std::move(name), std::move(shape), init, adapter || !spec_.lora, adapter, std::move(bare_name)});
    return spec_.tensors.size() - 1;
  }

  TensorId use(TensorId tensor) {
    spec_.blocks.back().push_back({tensor});
    return tensor;
  }

  TensorId add_table(const std::string& module, std::int64_t rows) {
    return use(declare(module + ".weight", {rows, decoder_.width}, {Init::Kind::kNormal, decoder_.init_std}));
  }

  NormSpec add_norm(const std::string& module) {
    NormSpec norm{use(declare(module + ".weight", {decoder_.width}, {.value = 1}))};
    if (decoder_.norm == NormKind::kLayer) norm.bias = use(declare(module + ".bias", {decoder_.width}, {}));
    return norm;
  }

  std::optional<NormSpec> add_head_norm(const std::string& prefix, const std::string& module) {
    if (module.empty()) return std::nullopt;
    return NormSpec{use(declare(prefix + module + ".weight", {decoder_.head_width}, {.value = 1}))};
  }

  [[nodiscard]] bool adapts(const std::string& module) const {
    return spec_.lora &&
           std::ranges::any_of(spec_.lora->targets, [&](const auto& target) { return names_module(target, module); });
  }

  /// `widths` are those of the outputs, one a module; a single module takes them all.
  LinearSpec add_linear(const std::string& prefix, const std::vector<std::string>& modules, std::int64_t inputs,
                        std::vector<std::int64_t> widths, bool bias, double init_std) {
    if (modules.size() == 1) widths = {std::reduce(widths.begin(), widths.end())};
    LinearSpec linear;
    std::int64_t first_output = 0;
    for (std::size_t part = 0; part < modules.size(); ++part) {
      const std::string module = prefix + modules[part];
      const std::int64_t outputs = widths[part];
      const auto shape = decoder_.transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs};
      linear.weights.push_back(declare(module + ".weight", shape, {Init::Kind::kNormal, init_std}));
      if (bias) linear.biases.push_back(declare(module + ".bias", {outputs}, {}));
      if (adapts(module)) {
        const Init like_peft{Init::Kind::kUniform, 1 / std::sqrt(static_cast<double>(inputs))};
        const TensorId a = use(declare(module + ".lora_A.weight", {spec_.lora->rank, inputs}, like_peft, true));
        const TensorId b = use(declare(module + ".lora_B.weight", {outputs, spec_.lora->rank}, {}, true));
        linear.adapters.push_back({module, linear.weights.back(), a, b, first_output, decoder_.transposed});
      }
      first_output += outputs;
    }
    spec_.blocks.back().push_back(linear.weights);
    if (bias) spec_.blocks.back().push_back(linear.biases);
    return linear;
  }

  void add_embedding() {
    spec_.blocks.emplace_back();
    net_.tokens = add_table(in_body(decoder_.names.tokens), decoder_.vocabulary);
    if (decoder_.rotary_frequencies.empty()) {
      net_.positions = add_table(in_body(decoder_.names.positions), decoder_.max_positions);
    }
  }

  void add_layer(std::int64_t index) {
    const Decoder& d = decoder_;
    const std::string prefix = in_body(fmt::format("{}.{}.", d.names.layers, index));
    const std::int64_t queries = d.heads * d.head_width;
    const std::int64_t keys = d.kv_heads * d.head_width;
    const std::vector<std::int64_t> mlp_widths(d.activation == Activation::kSwiglu ? 2 : 1, d.mlp_width);

    spec_.blocks.emplace_back();
    net_.layers.push_back({
        add_norm(prefix + d.names.attention_norm),
        add_linear(prefix, d.names.attention_in, d.width, {queries, keys, keys}, d.attention_bias, d.init_std),
        add_head_norm(prefix, d.names.query_norm),
        add_head_norm(prefix, d.names.key_norm),
        add_linear(prefix, {d.names.attention_out}, queries, {d.width}, d.attention_out_bias, d.residual_init_std),
        add_norm(prefix + d.names.mlp_norm),
        add_linear(prefix, d.names.mlp_in, d.width, mlp_widths, d.mlp_bias, d.init_std),
        add_linear(prefix, {d.names.mlp_out}, d.mlp_width, {d.width}, d.mlp_bias, d.residual_init_std),
    });
  }

  void add_head() {
    spec_.blocks.emplace_back();
    net_.final_norm = add_norm(in_body(decoder_.names.final_norm));
    net_.head = decoder_.tied ? use(net_.tokens) : add_table(decoder_.names.head, decoder_.vocabulary);
    if (decoder_.tied) spec_.tensors[net_.tokens].tied_name = decoder_.names.head + ".weight";
  }

  const Decoder& decoder_;
  ModelSpec spec_;
  DecoderSpec net_;
};

void check_lora_targets(const ModelSpec& spec) {
  const std::vector<AdapterSpec> adapters = spec.adapters();
  for (const std::string& target : spec.lora->targets) {
    if (std::ranges::any_of(adapters, [&](const auto& found) { return names_module(target, found.module); })) continue;
    const DecoderNames& names = spec.decoder().names;
    std::set<std::string> choices;
    for (const auto& modules : {names.attention_in, {names.attention_out}, names.mlp_in, {names.mlp_out}}) {
      for (const std::string& module : modules) choices.insert(module.substr(module.rfind('.') + 1));
    }
    throw SettingError("model.lora.targets",
                       fmt::format("LoRA cannot adapt '{}' in this model. Use all-linear, or any of {}.", target,
                                   fmt::join(choices, ", ")));
  }
  if (adapters.empty()) throw SettingError("model.lora.targets", "Name at least one module, or use all-linear.");
}

}  // namespace

ModelSpec describe_tensors(const Decoder& decoder, const std::optional<LoraSettings>& lora) {
  ModelSpec spec = SpecBuilder(decoder, lora).build();
  if (lora) check_lora_targets(spec);
  return spec;
}

}  // namespace trainyard
