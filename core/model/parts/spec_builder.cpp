#include "model/parts/spec_builder.h"
#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <numeric>
#include "base/error.h"

namespace trainyard {

SpecBuilder::SpecBuilder(const Decoder& decoder, const std::optional<LoraSettings>& lora)
    : spec_{.lora = lora}, net_{.decoder = decoder} {}

void SpecBuilder::begin_block(std::string prefix) {
  spec_.blocks.emplace_back();
  prefix_ = std::move(prefix);
}

void SpecBuilder::begin_layer() {
  const std::size_t index = net_.layers.size();
  begin_block(in_body(fmt::format("{}.{}.", decoder().names.layers, index)));
  net_.layers.push_back({.cache = {.id = index}});
}

ModelSpec SpecBuilder::finish() && {
  spec_.net = std::move(net_);
  return std::move(spec_);
}

bool SpecBuilder::is_fully_trained(const std::string& module) const {
  return !spec_.lora || std::ranges::any_of(spec_.lora->train_modules,
                                            [&](const auto& listed) { return module_contains(listed, module); });
}

bool SpecBuilder::adapts(const LoraSite& site, bool in_layer) const {
  if (is_fully_trained(site.is_stacked ? module_of(site.name) : site.name)) return false;
  return std::ranges::any_of(
      spec_.lora->targets, [&](const auto& target) { return target == kAllLinear ? in_layer : site.matches(target); });
}

Init SpecBuilder::weight_init(bool writes_residual) const {
  return {Init::Kind::kNormal, writes_residual ? decoder().residual_init_std : decoder().init_std};
}

TensorId SpecBuilder::declare(std::string name, std::vector<std::int64_t> shape, Init init, bool adapter) {
  const std::string body = in_body("");
  std::string bare_name = name.starts_with(body) ? name.substr(body.size()) : "";
  const bool trained = adapter || is_fully_trained(module_of(name));
  spec_.tensors.push_back({std::move(name), std::move(shape), init, trained, adapter, std::move(bare_name)});
  return spec_.tensors.size() - 1;
}

TensorId SpecBuilder::use(TensorId tensor) {
  spec_.blocks.back().push_back({tensor});
  return tensor;
}

TensorId SpecBuilder::add_tensor(const std::string& name, std::vector<std::int64_t> shape, Init init) {
  return use(declare(prefix_ + name, std::move(shape), init));
}

std::optional<NormSpec> SpecBuilder::add_norm(const std::string& module, std::int64_t size) {
  if (module.empty()) return std::nullopt;
  const NormKind kind = decoder().norm;
  NormSpec norm{add_tensor(module + ".weight", {size}, {.value = kind == NormKind::kRmsOnePlus ? 0.0 : 1.0})};
  if (kind == NormKind::kLayer) norm.bias = add_tensor(module + ".bias", {size}, {});
  return norm;
}

AdapterSpec SpecBuilder::add_adapter(const std::string& module, TensorId base, std::int64_t inputs,
                                     std::int64_t outputs) {
  const Init peft_init{Init::Kind::kUniform, 1 / std::sqrt(static_cast<double>(inputs))};
  return {module, base, use(declare(module + ".lora_A.weight", {spec_.lora->rank, inputs}, peft_init, true)),
          use(declare(module + ".lora_B.weight", {outputs, spec_.lora->rank}, {}, true))};
}

std::optional<AdapterSpec> SpecBuilder::adapt_embedding(const std::string& module, TensorId embedding) {
  const std::string name = prefix_ + module;
  if (!adapts({name}, false)) return std::nullopt;
  const std::int64_t rank = spec_.lora->rank;
  const std::int64_t rows = spec_.tensors[embedding].shape.front();
  // For an embedding, peft initializes A to zero instead of B.
  return AdapterSpec{
      .module = name,
      .base = embedding,
      .a = use(declare(name + ".lora_embedding_A", {rank, rows}, {}, true)),
      .b = use(declare(name + ".lora_embedding_B", {decoder().hidden_size, rank}, {Init::Kind::kNormal, 1}, true)),
      .transposed = true};
}

void SpecBuilder::require_all_or_none_trained(const TensorGroup& weights,
                                              const std::vector<std::string>& modules) const {
  const auto is_trained = [&](TensorId tensor) { return spec_.tensors[tensor].trained; };
  if (std::ranges::any_of(weights, is_trained) && !std::ranges::all_of(weights, is_trained)) {
    throw SettingError(
        "model.lora.train_modules",
        fmt::format("{} are fused into one matmul. List all of them, or none.", fmt::join(modules, " and ")));
  }
}

LinearSpec SpecBuilder::use_linear(LinearSpec linear) {
  spec_.blocks.back().push_back(linear.weights);
  if (!linear.biases.empty()) spec_.blocks.back().push_back(linear.biases);
  if (!net_.layers.empty()) layer().linears.push_back(linear);
  return linear;
}

LinearSpec SpecBuilder::add_linear(LinearShape shape) {
  if (shape.modules.size() == 1) shape.outputs = {std::reduce(shape.outputs.begin(), shape.outputs.end())};
  LinearSpec linear;
  std::int64_t first_output = 0;
  for (std::size_t part = 0; part < shape.modules.size(); ++part) {
    const std::string module = prefix_ + shape.modules[part];
    const std::int64_t outputs = shape.outputs[part];
    const auto sizes = decoder().transposed ? std::vector{shape.inputs, outputs} : std::vector{outputs, shape.inputs};
    linear.weights.push_back(declare(module + ".weight", sizes, weight_init(shape.writes_residual)));
    if (shape.bias) linear.biases.push_back(declare(module + ".bias", {outputs}, {}));
    if (adapts({module}, true)) {
      AdapterSpec& adapter =
          linear.adapters.emplace_back(add_adapter(module, linear.weights.back(), shape.inputs, outputs));
      adapter.first_output = first_output;
      adapter.transposed = decoder().transposed;
      if (spec_.lora->dora) adapter.magnitude = use(declare(module + kMagnitudeSuffix, {outputs}, {}, true));
    }
    first_output += outputs;
  }
  require_all_or_none_trained(linear.weights, shape.modules);
  return use_linear(std::move(linear));
}

LinearSpec SpecBuilder::add_stacked(const StackedShape& shape) {
  const std::string name = prefix_ + shape.parameter;
  std::vector sizes = {shape.experts, shape.outputs, shape.inputs};
  if (shape.transposed) std::swap(sizes[1], sizes[2]);
  LinearSpec linear{.weights = {declare(name, sizes, weight_init(shape.writes_residual))}};
  if (shape.bias) linear.biases = {declare(name + "_bias", {shape.experts, shape.outputs}, {})};
  if (adapts({name, true}, true)) {
    const std::int64_t rank = spec_.lora->rank;
    const Init init{Init::Kind::kUniform, 1 / std::sqrt(static_cast<double>(shape.inputs))};
    linear.adapters = {{.module = name,
                        .base = linear.weights.front(),
                        .a = use(declare(name + ".lora_A.weight", {shape.experts, rank, shape.inputs}, init, true)),
                        .b = use(declare(name + ".lora_B.weight", {shape.experts, shape.outputs, rank}, {}, true)),
                        .transposed = shape.transposed,
                        .experts = shape.experts}};
  }
  return use_linear(std::move(linear));
}

void SpecBuilder::add_head() {
  const std::string& head = decoder().names.head;
  const bool was_tied = decoder().tied;
  // peft adapts only one use of a tied weight, so the head must be untied.
  const auto changes = [&](const std::string& module) { return is_fully_trained(module) || adapts({module}, false); };
  if (spec_.lora && (changes(head) || changes(in_body(decoder().names.embed_tokens)))) net_.decoder.tied = false;
  if (decoder().tied) {
    net_.head = use(net_.embed_tokens);
    spec_.tensors[net_.embed_tokens].tied_name = head + ".weight";
    return;
  }
  net_.head = use(declare(head + ".weight", {decoder().vocab_size, decoder().hidden_size}, weight_init(false)));
  if (was_tied) spec_.tensors[net_.head].copy_of = net_.embed_tokens;
  if (adapts({head}, false))
    net_.head_adapter = add_adapter(head, net_.head, decoder().hidden_size, decoder().vocab_size);
}

void SpecBuilder::read_carried(CarriedKey key, std::int64_t width, std::size_t first_layer) {
  net_.carried[key] = {width, first_layer, layer_index()};
}

}  // namespace trainyard
