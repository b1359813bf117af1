#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"
#include "model/families/families.h"

namespace trainyard {
namespace {

struct Preset {
  std::string_view name;
  std::string_view config;
};

constexpr std::array kPresets = {
    Preset{"tiny-llama", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 64,
        "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
    Preset{"small-llama", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 128,
        "intermediate_size": 352, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2,
        "max_position_embeddings": 1024, "tie_word_embeddings": true})"},
    Preset{"tiny-mistral", R"({"model_type": "mistral", "architectures": ["MistralForCausalLM"],
        "hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "sliding_window": 16})"},
    Preset{"tiny-qwen2", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "use_sliding_window": true, "sliding_window": 16, "max_window_layers": 1})"},
    Preset{"tiny-qwen3", R"({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"],
        "hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 1024, "tie_word_embeddings": true,
        "head_dim": 32, "use_sliding_window": true, "sliding_window": 16, "max_window_layers": 1})"},
    Preset{"tiny-heads-64", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"], "hidden_size": 64,
        "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
        "head_dim": 64, "max_position_embeddings": 8192, "tie_word_embeddings": true})"},
    Preset{"tiny-heads-128", R"({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"],
        "hidden_size": 64, "intermediate_size": 176, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 1, "max_position_embeddings": 8192, "tie_word_embeddings": true,
        "head_dim": 128, "use_sliding_window": true, "sliding_window": 48, "max_window_layers": 1})"},
    Preset{"tiny-gpt2", R"({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "n_embd": 64, "n_layer": 2,
        "n_head": 4, "n_positions": 1024, "embd_pdrop": 0.0, "resid_pdrop": 0.0, "attn_pdrop": 0.0})"},
    Preset{"qwen2.5-0.5b", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "vocab_size": 151936, "num_hidden_layers": 24, "hidden_size": 896, "intermediate_size": 4864,
        "num_attention_heads": 14, "num_key_value_heads": 2, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
    Preset{"qwen2.5-1.5b", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "vocab_size": 151936, "num_hidden_layers": 28, "hidden_size": 1536, "intermediate_size": 8960,
        "num_attention_heads": 12, "num_key_value_heads": 2, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
    Preset{"qwen2.5-7b", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "vocab_size": 152064, "num_hidden_layers": 28, "hidden_size": 3584, "intermediate_size": 18944,
        "num_attention_heads": 28, "num_key_value_heads": 4, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
    Preset{"qwen3-0.6b", R"({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"],
        "vocab_size": 151936, "num_hidden_layers": 28, "hidden_size": 1024, "intermediate_size": 3072,
        "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 40960,
        "rope_theta": 1000000.0, "tie_word_embeddings": true})"},
    Preset{"qwen3-8b", R"({"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"],
        "vocab_size": 151936, "num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288,
        "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 40960,
        "rope_theta": 1000000.0})"},
    Preset{"llama2-7b", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
        "vocab_size": 32000, "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 11008,
        "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5})"},
    Preset{"llama2-13b", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
        "vocab_size": 32000, "num_hidden_layers": 40, "hidden_size": 5120, "intermediate_size": 13824,
        "num_attention_heads": 40, "num_key_value_heads": 40, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5})"},
    Preset{"qwen1.5-14b", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "vocab_size": 152064, "num_hidden_layers": 40, "hidden_size": 5120, "intermediate_size": 13696,
        "num_attention_heads": 40, "num_key_value_heads": 40, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
    Preset{"qwen1.5-32b", R"({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"],
        "vocab_size": 152064, "num_hidden_layers": 64, "hidden_size": 5120, "intermediate_size": 27392,
        "num_attention_heads": 40, "num_key_value_heads": 8, "max_position_embeddings": 32768,
        "rope_theta": 1000000.0})"},
    Preset{"llama-65b", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
        "vocab_size": 32000, "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 22016,
        "num_attention_heads": 64, "num_key_value_heads": 64, "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5})"},
    Preset{"llama2-70b", R"({"model_type": "llama", "architectures": ["LlamaForCausalLM"],
        "vocab_size": 32000, "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 28672,
        "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5})"},
    Preset{"alexnet", R"({"model_type": "alexnet", "image_size": 28, "num_channels": 1})"},
};

}  // namespace

Json preset_config(const std::string& name) {
  const auto* preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset == kPresets.end()) {
    std::vector<std::string_view> names(kPresets.size());
    std::ranges::transform(kPresets, names.begin(), &Preset::name);
    throw SettingError("model.source",
                       fmt::format("There is no preset '{}'. The presets are {}.", name, fmt::join(names, ", ")));
  }
  return Json::parse(preset->config);
}

}  // namespace trainyard
