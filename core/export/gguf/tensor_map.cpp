#include <fmt/format.h>

#include "export/gguf/description.h"

// The names and layouts that llama.cpp has for each part's tensors.

namespace trainyard::gguf {
namespace {

using Order = std::vector<std::int64_t>;

Order sequence(std::int64_t count, std::int64_t first = 0, std::int64_t step = 1) {
  Order order(count);
  for (std::int64_t i = 0; i < count; ++i) order[i] = first + i * step;
  return order;
}

/// Extends `order` by the next rows·columns·size entries, taken as [rows, columns, size] and read column by column.
void append_by_columns(Order& order, std::int64_t rows, std::int64_t columns, std::int64_t size) {
  const std::int64_t first = std::ssize(order);
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < size; ++i) order.push_back(first + (row * columns + column) * size + i);
    }
  }
}

/// transformers' RoPE pairs each feature with the one half a head later. This makes the two adjacent.
Order adjacent_pairs(std::int64_t heads, std::int64_t head_dim) {
  Order order;
  for (std::int64_t head = 0; head < heads; ++head) append_by_columns(order, 2, head_dim / 2, 1);
  return order;
}

/// In transformers a key head serves consecutive value heads, and in llama.cpp the value heads take the key heads in
/// turn. Each value head has `size` entries, and they follow `leading` entries that stay in place.
Order value_heads_in_turn(const DeltaRulePart& part, std::int64_t size, std::int64_t leading = 0) {
  Order order = sequence(leading);
  append_by_columns(order, part.num_key_heads, part.num_value_heads / part.num_key_heads, size);
  return order;
}

struct BranchNorms {
  std::string_view pre;
  std::string_view post;
};

class TensorMapper {
 public:
  explicit TensorMapper(Description& file) : file_(file) {}

  void map_all() {
    const DecoderSpec& net = file_.net;
    std::vector<Fold>& folds = file_.layout.folds;
    for (TensorId tensor = 0; tensor < file_.layout.spec.tensors.size(); ++tensor) folds.push_back({tensor});

    add({net.embed_tokens, "token_embd.weight"});
    if (net.embed_positions) add_fp32(*net.embed_positions, "position_embd.weight");
    if (net.layer_inputs) {
      add({net.layer_inputs->table, "per_layer_token_embd.weight"});
      add_linear(net.layer_inputs->projection, 0, "per_layer_model_proj");
      add_norm(net.layer_inputs->norm, "per_layer_proj_norm");
    }
    for (std::size_t i = 0; i < net.layers.size(); ++i) {
      prefix_ = fmt::format("blk.{}.", i);
      for (const BranchSpec& branch : net.layers[i].branches) map_branch(branch, "");
      if (net.layers[i].scalar) add_fp32(*net.layers[i].scalar, "layer_output_scale.weight");
    }
    prefix_.clear();
    add_norm(net.final_norm, "output_norm");
    // Without a head tensor, llama.cpp ties the head to the embedding.
    if (const TensorId head = std::get<DecoderSpec>(file_.layout.spec.net).head; head != net.embed_tokens) {
      folds[head].source = net.head;
      add({head, "output.weight"});
    }
  }

 private:
  void add(TensorMapping mapping) {
    mapping.name.insert(0, prefix_);
    file_.layout.tensors.push_back(std::move(mapping));
  }

  void add_fp32(TensorId tensor, std::string name, Order order = {}) {
    add({.tensor = tensor, .name = std::move(name), .stays_fp32 = true, .order = std::move(order)});
  }

  void add_norm(const std::optional<NormSpec>& norm, const std::string& name) {
    if (!norm) return;
    if (file_.decoder.norm == NormKind::kRmsOnePlus) file_.layout.folds[norm->weight].shift = 1;
    add_fp32(norm->weight, name + ".weight");
    if (norm->bias) add_fp32(*norm->bias, name + ".bias");
  }

  /// Adds one module of a fused linear layer, with its outputs in `order`.
  void add_linear(const LinearSpec& linear, std::size_t module, const std::string& name, const Order& order = {}) {
    add({.tensor = linear.weights[module],
         .name = name + ".weight",
         .transposed = file_.decoder.transposed,
         .order = order});
    if (!linear.biases.empty()) add_fp32(linear.biases[module], name + ".bias", order);
  }

  void add_stacked(const LinearSpec& linear, bool transposed, const std::string& name, const Order& order = {}) {
    add({.tensor = linear.weights[0], .name = name + ".weight", .transposed = transposed, .dim = 1, .order = order});
    if (linear.biases.empty()) return;
    add({.tensor = linear.biases[0], .name = name + ".bias", .stays_fp32 = true, .dim = 1, .order = order});
  }

  [[nodiscard]] BranchNorms norms_of(const PartSpec& part) const {
    if (std::holds_alternative<LayerInputSpec>(part.kind)) return {"", "post_norm"};
    if (std::holds_alternative<AttentionSpec>(part.kind) || std::holds_alternative<DeltaRuleSpec>(part.kind)) {
      return {"attn_norm", "post_attention_norm"};
    }
    return {file_.naming.ffn_norm, "post_ffw_norm"};
  }

  void map_branch(const BranchSpec& branch, const std::string& post_norm_suffix) {
    const BranchNorms norms = norms_of(*branch.part);
    add_norm(branch.pre_norm, std::string(norms.pre));
    std::visit([this](const auto& part) { map_part(part); }, branch.part->kind);
    add_norm(branch.post_norm, std::string(norms.post) + post_norm_suffix);
  }

  void map_part(const SumSpec& sum) {
    for (std::size_t i = 0; i < sum.branches.size(); ++i) map_branch(sum.branches[i], fmt::format("_{}", i + 1));
  }

  void check_biases(const AttentionPart& part) {
    const GgufBiases biases = file_.naming.biases;
    if ((part.qkv_bias && biases == GgufBiases::kNone) ||
        (part.o_bias && (biases == GgufBiases::kNone || biases == GgufBiases::kQkv))) {
      file_.refuse("attention_bias");
    }
    if (biases == GgufBiases::kNeedsOutput && !part.o_bias) {
      file_.layout.constants.push_back({prefix_ + "attn_output.bias", std::vector<float>(file_.decoder.hidden_size)});
    }
  }

  /// Scales the queries by what llama.cpp's score scale lacks.
  void fold_score_scale(const AttentionSpec& spec) {
    const double factor = own_score_scale(spec.part) / file_.score_scale(spec.part);
    if (factor == 1) return;
    std::vector<Fold>& folds = file_.layout.folds;
    if (spec.q_norm) {
      folds[spec.q_norm->weight].scale = factor;
      return;
    }
    if (spec.part.qkv_proj.size() == 1 || spec.part.has_output_gate) file_.refuse("this scale of attention scores");
    folds[spec.qkv_proj.weights[0]].scale = factor;
    if (!spec.qkv_proj.biases.empty()) folds[spec.qkv_proj.biases[0]].scale = factor;
  }

  void map_part(const AttentionSpec& spec) {
    const AttentionPart& part = spec.part;
    check_biases(part);
    fold_score_scale(spec);
    const auto pairs_of = [&](std::int64_t heads) {
      return file_.naming.adjacent_rope_pairs ? adjacent_pairs(heads, part.head_dim) : Order();
    };
    if (part.qkv_proj.size() == 1) {
      if (file_.naming.adjacent_rope_pairs) file_.refuse("one matrix for the queries, keys and values");
      add_linear(spec.qkv_proj, 0, "attn_qkv");
    } else {
      const std::size_t modules = spec.qkv_proj.weights.size();
      add_linear(spec.qkv_proj, 0, "attn_q", pairs_of(part.num_heads));
      if (modules > 1) add_linear(spec.qkv_proj, 1, "attn_k", pairs_of(part.num_kv_heads));
      if (modules > 2) add_linear(spec.qkv_proj, 2, "attn_v");
    }
    add_norm(spec.q_norm, "attn_q_norm");
    add_norm(spec.k_norm, "attn_k_norm");
    if (spec.sinks) add_fp32(*spec.sinks, "attn_sinks.weight");
    add_linear(spec.o_proj, 0, "attn_output");
  }

  void map_part(const DeltaRuleSpec& spec) {
    const DeltaRulePart& part = spec.part;
    const Order heads = value_heads_in_turn(part, 1);
    const Order values = value_heads_in_turn(part, part.value_dim);
    const Order channels = value_heads_in_turn(part, part.value_dim, part.conv_channels() - part.value_size());
    add_linear(spec.in_proj, 0, "attn_qkv", channels);
    add_linear(spec.in_proj, 1, "attn_gate", values);
    add_fp32(spec.in_proj.weights[2], "ssm_beta.weight", heads);
    add_fp32(spec.in_proj.weights[3], "ssm_alpha.weight", heads);
    add({.tensor = spec.conv, .name = "ssm_conv1d.weight", .stays_fp32 = true, .order = channels, .squeezed = true});
    add_fp32(spec.dt_bias, "ssm_dt.bias", heads);
    add({.tensor = spec.a_log, .name = "ssm_a", .stays_fp32 = true, .order = heads, .negative_exp = true});
    add_fp32(spec.norm, "ssm_norm.weight");
    add({.tensor = spec.out_proj.weights[0], .name = "ssm_out.weight", .dim = 1, .order = values});
  }

  void map_part(const MlpSpec& spec, const std::string& suffix = "") {
    if (spec.part.bias && file_.naming.biases != GgufBiases::kAny) file_.refuse("mlp_bias");
    // A fused gate and up projection is stored as ffn_up.
    const std::size_t up = spec.up_proj.weights.size() - 1;
    if (up > 0) add_linear(spec.up_proj, 0, "ffn_gate" + suffix);
    add_linear(spec.up_proj, up, "ffn_up" + suffix);
    add_linear(spec.down_proj, 0, "ffn_down" + suffix);
  }

  void map_part(const ExpertsSpec& spec) {
    const ExpertsPart& part = spec.part;
    add_fp32(spec.router.weights[0], "ffn_gate_inp.weight");
    if (!spec.router.biases.empty()) add_fp32(spec.router.biases[0], "ffn_gate_inp.bias");
    if (spec.router_scale) add_fp32(*spec.router_scale, "ffn_gate_inp.scale");
    if (spec.expert_scale) add_fp32(*spec.expert_scale, "ffn_down_exps.scale");
    add_norm(spec.experts_norm, "pre_ffw_norm_2");
    // The outputs are the gate's and then the up projection's, or with the clamped activation they alternate.
    const std::int64_t size = part.intermediate_size;
    const std::int64_t step = part.clamped ? 2 : 1;
    add_stacked(spec.gate_up_proj, part.transposed, "ffn_gate_exps", sequence(size, 0, step));
    add_stacked(spec.gate_up_proj, part.transposed, "ffn_up_exps", sequence(size, part.clamped ? 1 : size, step));
    add_stacked(spec.down_proj, part.transposed, "ffn_down_exps");
    if (!spec.shared) return;
    map_part(*spec.shared, "_shexp");
    add({.tensor = spec.shared_gate.weights[0],
         .name = "ffn_gate_inp_shexp.weight",
         .stays_fp32 = true,
         .squeezed = true});
  }

  void map_part(const LayerInputSpec& spec) {
    add_linear(spec.gate, 0, "inp_gate");
    add_linear(spec.projection, 0, "proj");
  }

  Description& file_;
  std::string prefix_;  ///< Of the current layer's tensors.
};

}  // namespace

void map_tensors(Description& file) { TensorMapper(file).map_all(); }

}  // namespace trainyard::gguf
