// The rows of the settings table for the `model` section. table.h explains a row.

#include "recipe/table.h"

namespace trainyard::table {
namespace {

using enum SettingType;

constexpr Condition kWithLora = {"with LoRA", [](const Recipe& r) { return r.model.lora.has_value(); }};

constexpr Condition kWithLoraDropout = {"with LoRA and task sft, pretrain or speech",
                                        [](const Recipe& r) { return kWithLora.holds(r) && kWithLabels.holds(r); }};

/// Enables LoRA if it is off.
LoraSettings& lora(Recipe& recipe) { return recipe.model.lora ? *recipe.model.lora : recipe.model.lora.emplace(); }

// An optional source is "" in the recipe's member and `none` in YAML.
Json or_none(const std::string& source) { return source.empty() ? "none" : source; }
std::string unless_none(const Json& source) { return source == "none" ? "" : source.get<std::string>(); }

// clang-format off
void add_lora_rows(Table& table) {
  table.add({
      .key = "model.lora", .label = "LoRA",
      .help = "Trains low-rank adapters and freezes the base weights. Any model.lora setting turns it on. Off is full "
              "fine-tuning.",
      .keywords = {"use_peft", "finetuning_type", "VRAM", "PEFT", "adapter"},
      .type = kBool, .basic = true,
      .read = [](const Recipe& r) { return Json(r.model.lora.has_value()); },
      .write = [](Recipe& r, const Json& on) { r.model.lora = on == true ? std::optional(lora(r)) : std::nullopt; }});
  table.add(+[](Recipe& r) -> auto& { return lora(r).rank; }, {
      .key = "model.lora.rank", .label = "LoRA rank",
      .help = "The adapters' inner dimension. A higher rank has more capacity and more parameters.",
      .keywords = {"lora_r", "lora_rank"},
      .type = kInteger, .basic = true, .range = {.min = 1, .max = 65536}}, kWithLora);
  table.add(+[](Recipe& r) -> auto& { return lora(r).alpha; }, {
      .key = "model.lora.alpha", .label = "LoRA alpha", .help = "An adapter's output is scaled by alpha / rank.",
      .keywords = {"lora_alpha"},
      .type = kNumber, .range = kPositive}, kWithLora);
  table.add(+[](Recipe& r) -> auto& { return lora(r).dropout; }, {
      .key = "model.lora.dropout", .label = "LoRA dropout", .help = "The dropout probability on an adapter's input.",
      .keywords = {"lora_dropout"},
      .type = kNumber, .range = kZeroToBelowOne}, kWithLoraDropout);
  table.add(+[](Recipe& r) -> auto& { return lora(r).targets; }, {
      .key = "model.lora.targets", .label = "LoRA target modules",
      .help = "The modules that get adapters, such as q_proj, lm_head or embed_tokens. all-linear is every linear "
              "layer except the LM head.",
      .keywords = {"target_modules", "lora_target_modules", "lora_target"},
      .type = kTextList, .required = true, .comma_separated = true}, kWithLora);
  table.add(+[](Recipe& r) -> auto& { return lora(r).rslora; }, {
      .key = "model.lora.rslora", .label = "Rank-stabilised LoRA",
      .help = "Scales an adapter's output by alpha / sqrt(rank) instead of alpha / rank.",
      .keywords = {"use_rslora"},
      .type = kBool}, kWithLora);
  table.add(+[](Recipe& r) -> auto& { return lora(r).dora; }, {
      .key = "model.lora.dora", .label = "DoRA",
      .help = "Also trains the magnitude of each output of an adapted layer. It often helps at low ranks, and is slower.",
      .keywords = {"use_dora"},
      .type = kBool}, kWithLora);
  table.add(+[](Recipe& r) -> auto& { return lora(r).train_modules; }, {
      .key = "model.lora.train_modules", .label = "Fully trained modules",
      .help = "Modules that are trained in full alongside the adapters, such as embed_tokens and lm_head.",
      .keywords = {"modules_to_save", "additional_target"},
      .type = kTextList, .comma_separated = true}, kWithLora);
  table.add({
      .key = "model.lora.adapter", .label = "Start from adapter",
      .help = "A PEFT adapter to continue training: a hub name or a folder. Its rank, alpha and target modules are "
              "used.",
      .keywords = {"adapter_name_or_path"},
      .type = kSource, .choices = {"none"},
      .read = [](const Recipe& r) { return or_none(r.model.lora ? r.model.lora->adapter : ""); },
      .write = [](Recipe& r, const Json& source) { lora(r).adapter = unless_none(source); }},
      kWithLora);
}

void add_audio_rows(Table& table) {
  table.add({
      .key = "model.encoder", .label = "Audio encoder",
      .help = "A Whisper model's hub name or folder, a Paraformer encoder's weights file, or preset:NAME.",
      .keywords = {"encoder_path"},
      .type = kSource, .basic = true, .choices = {"none"},
      .read = [](const Recipe& r) { return or_none(r.model.encoder); },
      .write = [](Recipe& r, const Json& source) { r.model.encoder = unless_none(source); }},
      kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.prompt; }, {
      .key = "model.audio.prompt", .label = "Prompt",
      .help = "asr asks for a transcript and ast for an English translation. Any other text is used as the prompt.",
      .type = kText}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.freeze; }, {
      .key = "model.audio.freeze", .label = "Frozen parts",
      .help = "The parts that are not trained: any of encoder, adapter and llm. Freezing llm also freezes its LoRA.",
      .keywords = {"freeze_encoder", "freeze_projector", "freeze_llm"},
      .type = kTextList, .comma_separated = true}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.stack; }, {
      .key = "model.audio.stack", .label = "Frames per token",
      .help = "How many encoder frames the audio adapter stacks into one LLM token.",
      .keywords = {"adapter_downsample_rate"},
      .type = kInteger, .range = {.min = 1, .max = 64}}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.adapter_width; }, {
      .key = "model.audio.adapter_width", .label = "Adapter hidden size",
      .help = "The size between the audio adapter's two linear layers.",
      .keywords = {"projector"},
      .type = kInteger, .range = {.min = 1, .max = 65536}}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.adapter; }, {
      .key = "model.audio.adapter", .label = "Start from audio adapter",
      .help = "Audio adapter weights to continue training: an export's audio.safetensors, or MooER's "
              "adapter_project.pt.",
      .keywords = {"adapter_path", "projector"},
      .type = kPath}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.cmvn; }, {
      .key = "model.audio.cmvn", .label = "CMVN file",
      .help = "Paraformer's feature means and scales. The default is the am.mvn next to its weights.",
      .keywords = {"cmvn_path"},
      .type = kPath}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.real_length; }, {
      .key = "model.audio.real_length", .label = "Encode without padding",
      .help = "Whisper encodes a clip at its real length instead of padding it to 30 s, which is much faster for "
              "short clips.",
      .type = kBool}, kWithSpeech);
  table.add(+[](Recipe& r) -> auto& { return r.model.audio.normalize; }, {
      .key = "model.audio.normalize", .label = "Normalize waveforms",
      .help = "Normalizes each clip to mean 0 and variance 1 before feature extraction.",
      .keywords = {"do_normalize"},
      .type = kBool}, kWithSpeech);
}

}  // namespace

void add_model_section(Table& table) {
  table.add(+[](Recipe& r) -> auto& { return r.model.source; }, {
      .key = "model.source", .label = "Model",
      .help = "A Hugging Face Hub name, a model folder, another run's folder, or preset:NAME for randomly initialised "
              "weights.",
      .keywords = {"model_name_or_path", "base model", "pretrained", "checkpoint", "base_model"},
      .type = kSource, .basic = true, .required = true});
  table.add(+[](Recipe& r) -> auto& { return r.model.from; }, {
      .key = "model.from", .label = "Starting checkpoint",
      .help = "If model.source is a run, the checkpoint to start from: latest, best, epoch:N or step:N. auto is the "
              "best one if that run stopped early, and otherwise the latest.",
      .type = kText, .automatic = "auto"});
  table.add(+[](Recipe& r) -> auto& { return r.model.tokenizer; }, {
      .key = "model.tokenizer", .label = "Tokenizer",
      .help = "A hub name or a folder. auto is the model's tokenizer, or a byte-level one for a preset.",
      .keywords = {"tokenizer_name"},
      .type = kSource, .choices = {"auto"}}, kWithText);
  // auto: choose_template() in job/defaults.cpp.
  table.add(+[](Recipe& r) -> auto& { return r.model.chat_template; }, {
      .key = "model.template", .label = "Chat template",
      .help = "How a chat is turned into text. auto is the model's template, or alpaca if it has none. none "
              "concatenates the messages. pai tokenizes a prompt and its response as one string.",
      .keywords = {"chat_template", "jinja", "prompt format"},
      .type = kSource, .basic = true, .choices = {"auto", "none", "pai", "chatml", "llama2", "alpaca", "qwen"}},
      kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.model.template_kwargs; }, {
      .key = "model.template_kwargs", .label = "Template arguments",
      .help = "Variables for the chat template, such as {enable_thinking: false}. A row's chat_template_kwargs take "
              "precedence. Generation and exports use them too.",
      .keywords = {"enable_thinking", "chat_template_kwargs"},
      .type = kTextMap}, kWithText);
  // auto: choose_template_date() in job/defaults.cpp.
  table.add(+[](Recipe& r) -> auto& { return r.model.template_date; }, {
      .key = "model.template_date", .label = "Template date",
      .help = "The date that a template such as Llama 3.2's prints, for example 2025-03-31. auto is the day the run "
              "starts.",
      .keywords = {"date_string"},
      .type = kText, .automatic = "auto"}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.model.dropout; }, {
      .key = "model.dropout", .label = "Dropout",
      .help = "The dropout probability in the model's layers. auto is the value in the model's config.",
      .type = kNumber, .range = kZeroToBelowOne, .automatic = "auto"}, kWithLabels);
  table.add(+[](Recipe& r) -> auto& { return r.model.balance_loss; }, {
      .key = "model.balance_loss", .label = "Expert balance loss",
      .help = "For a mixture of experts, the coefficient of the load-balancing loss. auto is router_aux_loss_coef if the "
              "model's config sets output_router_logits, and otherwise 0.",
      .keywords = {"router_aux_loss_coef", "moe_aux_loss_coef"},
      .type = kNumber, .range = kZeroToBelowOne, .automatic = "auto"}, kWithText);
  table.add(+[](Recipe& r) -> auto& { return r.model.quantize; }, {
      .key = "model.quantize", .label = "Quantization (QLoRA)",
      .help = "nf4 is QLoRA: the frozen linear layers are stored in 4-bit NF4 (4.5 bits per weight with the scales), "
              "which saves memory. Requires LoRA.",
      .keywords = {"load_in_4bit", "quantization_bit", "bitsandbytes", "VRAM", "quantization_method",
                   "BitsAndBytesConfig"},
      .type = kChoice, .basic = true, .choices = {"none", "nf4"}}, kWithText);
  add_lora_rows(table);
  add_audio_rows(table);
}
// clang-format on

}  // namespace trainyard::table
