#include <type_traits>
#include <utility>

#include "recipe/recipe.h"
#include "recipe/settings.h"

namespace trainyard {
namespace {

using enum SettingType;

// A member as a typed value and back. An enum is the entry of `choices` at its own position, and an empty optional or
// list is `automatic`.

template <typename Value>
Json to_value(const Value& member, const Setting& setting) {
  if constexpr (std::is_enum_v<Value>) {
    return setting.choices.at(static_cast<std::size_t>(member));
  } else if constexpr (std::is_signed_v<Value>) {
    return member == kAutomatic && !setting.automatic.empty() ? Json(setting.automatic) : Json(member);
  } else {
    return member;
  }
}

template <typename Value>
Json to_value(const std::optional<Value>& member, const Setting& setting) {
  return member ? Json(*member) : Json(setting.automatic);
}

template <typename Item>
Json to_value(const std::vector<Item>& member, const Setting& setting) {
  return member.empty() && !setting.automatic.empty() ? Json(setting.automatic) : Json(member);
}

template <typename Value>
void from_value(Value& member, const Json& value, const Setting& setting) {
  if constexpr (std::is_enum_v<Value>) {
    member = static_cast<Value>(std::ranges::find(setting.choices, value.get<std::string>()) - setting.choices.begin());
  } else if constexpr (std::is_signed_v<Value>) {
    member = value.is_string() ? kAutomatic : value.get<Value>();
  } else {
    member = value.get<Value>();
  }
}

template <typename Value>
void from_value(std::optional<Value>& member, const Json& value, const Setting& /*setting*/) {
  member = value.is_string() ? std::nullopt : std::optional(value.get<Value>());
}

template <typename Item>
void from_value(std::vector<Item>& member, const Json& value, const Setting& /*setting*/) {
  member = value.is_string() ? std::vector<Item>() : value.get<std::vector<Item>>();
}

/// Ties a row to the member that `locate` finds. A plain function pointer keeps this to one instance per member type.
template <typename Value>
Setting bound(Value& (*locate)(Recipe&), const Setting& row) {
  Setting setting = row;
  setting.read = [locate, row](const Recipe& recipe) {
    // Locating a LoRA setting turns LoRA on.
    Recipe copy = recipe;
    return to_value(locate(copy), row);
  };
  setting.write = [locate, row](Recipe& recipe, const Json& value) { from_value(locate(recipe), value, row); };
  return setting;
}

LoraSettings& lora(Recipe& recipe) { return recipe.model.lora ? *recipe.model.lora : recipe.model.lora.emplace(); }

bool uses_lora(const Recipe& recipe) { return recipe.model.lora.has_value(); }
bool keeps_activations(const Recipe& r) { return r.train.recompute != true; }
bool uses_adam(const Recipe& recipe) { return recipe.optimizer.type != OptimizerType::kSgd; }
bool validates(const Recipe& recipe) { return !recipe.data.validation.empty() || recipe.data.validation_fraction > 0; }
bool tunes_on_rows(const Recipe& recipe) { return recipe.task == Task::kSft; }
bool may_use_gpus(const Recipe& recipe) { return recipe.parallel.device != DeviceType::kCpu; }
bool reads_text(const Recipe& recipe) { return recipe.task != Task::kImage; }
bool hears(const Recipe& recipe) { return recipe.task == Task::kSpeech; }
bool reads_rows(const Recipe& recipe) { return reads_text(recipe) && !hears(recipe); }
bool shuffles_clips(const Recipe& recipe) { return hears(recipe) && recipe.data.shuffle; }
bool generates(const Recipe& recipe) { return !recipe.generate.prompts.empty() || hears(recipe); }
bool packs_by_tokens(const Recipe& recipe) { return !recipe.train.micro_batch_size; }
bool uses_sgd(const Recipe& recipe) { return !uses_adam(recipe); }
bool uses_fp16(const Recipe& recipe) { return recipe.train.precision == Precision::kFp16; }
bool scales_dynamically(const Recipe& recipe) { return uses_fp16(recipe) && recipe.train.loss_scale.dynamic; }
bool is_piecewise(const Recipe& recipe) { return recipe.schedule.type == ScheduleType::kPiecewise; }
bool has_peak_rate(const Recipe& recipe) { return !is_piecewise(recipe); }
bool counts_warmup(const Recipe& recipe) { return has_peak_rate(recipe) && !recipe.schedule.warmup_ratio; }
bool has_deepspeed_schedule(const Recipe& recipe) { return recipe.schedule.type >= ScheduleType::kWarmup; }
bool is_warmup_cosine(const Recipe& recipe) { return recipe.schedule.type == ScheduleType::kWarmupCosine; }
bool has_lowest_rate(const Recipe& recipe) { return has_deepspeed_schedule(recipe) && !is_warmup_cosine(recipe); }
bool has_own_length(const Recipe& recipe) { return recipe.schedule.type >= ScheduleType::kWarmupDecay; }
bool has_stages(const Recipe& recipe) { return recipe.parallel.pipeline > 1; }
bool has_budget(const Recipe& recipe) {
  return recipe.parallel.placement == Placement::kAuto || recipe.parallel.placement == Placement::kConst;
}

constexpr SettingRange kPositive = {.min = 0, .excludes_min = true};
constexpr SettingRange kFraction = {.min = 0, .max = 1, .excludes_max = true};
constexpr SettingRange kShare = {.min = 0, .max = 1};
constexpr SettingRange kFromZero = {.min = 0};
// The upper ends keep products of two counts, such as epochs and samples, within 64 bits.
constexpr SettingRange kCount = {.min = 0, .max = 1e9};
constexpr SettingRange kCountFromOne = {.min = 1, .max = 1e9};

using Rows = std::vector<Setting>;

// clang-format off
void add_run_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.task; }, {
      .key = "task", .label = "Task",
      .help = "sft learns the replies of chats and prompt/response pairs. pretrain learns every token of plain text. "
              "image learns the classes of images. speech learns to write what is said in recordings.",
      .type = kChoice, .basic = true, .choices = {"sft", "pretrain", "image", "speech"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.output; }, {
      .key = "output", .label = "Run folder",
      .help = "Takes the metrics, logs and checkpoints. By default runs/ and the recipe's name, under the working "
              "directory.",
      .type = kPath, .basic = true, .required = true}));
}

void add_model_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.source; }, {
      .key = "model.source", .label = "Model",
      .help = "A Hugging Face hub name, a model folder, or preset:NAME for fresh weights.",
      .type = kSource, .basic = true, .required = true}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.tokenizer; }, {
      .key = "model.tokenizer", .label = "Tokenizer",
      .help = "auto is the model's own, or bytes for a preset. Otherwise a hub name or a folder.",
      .type = kSource, .choices = {"auto"}, .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.chat_template; }, {
      .key = "model.template", .label = "Chat template",
      .help = "How a chat becomes text. auto is the model's own, or alpaca if it has none. none joins the messages "
              "as they are. pai tokenizes a prompt and its reply as one text.",
      .type = kSource, .choices = {"auto", "none", "pai", "chatml", "llama2", "alpaca", "qwen"},
      .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.template_kwargs; }, {
      .key = "model.template_kwargs", .label = "Template arguments",
      .help = "Variables for the chat template, as in {enable_thinking: false}. A row's chat_template_kwargs win. "
              "Generation and exports use them too.",
      .type = kTextMap, .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.template_date; }, {
      .key = "model.template_date", .label = "Template date",
      .help = "The date that a template such as Llama 3.2's prints, as in 2025-03-31. auto is the day of the start.",
      .type = kText, .automatic = "auto", .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.dropout; }, {
      .key = "model.dropout", .label = "Dropout",
      .help = "The dropout rate of the model's layers. auto is the rate in the model's config.",
      .type = kNumber, .range = kFraction, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.quantize; }, {
      .key = "model.quantize", .label = "Quantization",
      .help = "nf4 is QLoRA: the layers' frozen matrices are kept in 4.5 bits a weight. It needs LoRA.",
      .type = kChoice, .choices = {"none", "nf4"}, .condition = "with text", .applies = reads_text}));
}

void add_lora_rows(Rows& rows) {
  rows.push_back({
      .key = "model.lora", .label = "LoRA",
      .help = "Trains small adapters and leaves the model's weights as they are. Any setting below it turns it on.",
      .type = kBool, .basic = true,
      .read = [](const Recipe& r) { return Json(uses_lora(r)); },
      .write = [](Recipe& r, const Json& on) { r.model.lora = on.get<bool>() ? std::optional(lora(r)) : std::nullopt; }});
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).rank; }, {
      .key = "model.lora.rank", .label = "LoRA rank",
      .help = "The adapters' inner size. A larger one can learn more and costs more.",
      .type = kInteger, .basic = true, .range = {.min = 1, .max = 65536},
      .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).alpha; }, {
      .key = "model.lora.alpha", .label = "LoRA alpha", .help = "An adapter's output is scaled by alpha / rank.",
      .type = kNumber, .range = kPositive, .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).dropout; }, {
      .key = "model.lora.dropout", .label = "LoRA dropout", .help = "The dropout rate on an adapter's input.",
      .type = kNumber, .range = kFraction, .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).targets; }, {
      .key = "model.lora.targets", .label = "LoRA targets",
      .help = "The modules that get adapters, such as q_proj, lm_head or embed_tokens. all-linear is every linear "
              "layer but the head.",
      .type = kTextList, .required = true, .items_are_words = true, .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).rslora; }, {
      .key = "model.lora.rslora", .label = "Rank-stabilised LoRA",
      .help = "Scales an adapter's output by alpha over the square root of the rank instead.",
      .type = kBool, .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return lora(r).train_modules; }, {
      .key = "model.lora.train_modules", .label = "Fully trained modules",
      .help = "Modules that train in full beside the adapters, such as embed_tokens and lm_head. peft calls them "
              "modules_to_save.",
      .type = kTextList, .items_are_words = true, .condition = "with LoRA", .applies = uses_lora}));
  rows.push_back({
      .key = "model.lora.adapter", .label = "Start from adapter",
      .help = "A PEFT adapter to train further: a hub name or a folder. It supplies the rank, alpha and targets.",
      .type = kSource, .choices = {"none"}, .condition = "with LoRA", .applies = uses_lora,
      .read = [](const Recipe& r) { return Json(uses_lora(r) && !r.model.lora->adapter.empty() ? r.model.lora->adapter : "none"); },
      .write = [](Recipe& r, const Json& source) { lora(r).adapter = source == "none" ? "" : source.get<std::string>(); }});
}

void add_audio_rows(Rows& rows) {
  const std::string condition = "with task speech";
  rows.push_back({
      .key = "model.encoder", .label = "Audio encoder",
      .help = "A Whisper model's hub name or folder, a Paraformer encoder's weights file, or preset:NAME.",
      .type = kSource, .basic = true, .choices = {"none"}, .condition = condition, .applies = hears,
      .read = [](const Recipe& r) { return Json(r.model.encoder.empty() ? "none" : r.model.encoder); },
      .write = [](Recipe& r, const Json& source) { r.model.encoder = source == "none" ? "" : source.get<std::string>(); }});
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.prompt; }, {
      .key = "model.audio.prompt", .label = "Prompt",
      .help = "asr asks for a transcript, and ast for a translation into English. Other words are the prompt itself.",
      .type = kText, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.freeze; }, {
      .key = "model.audio.freeze", .label = "Frozen parts",
      .help = "Those of encoder, adapter and llm that do not train. The llm's LoRA counts as part of it.",
      .type = kTextList, .items_are_words = true, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.stack; }, {
      .key = "model.audio.stack", .label = "Frames a token",
      .help = "How many of the encoder's frames the adapter turns into one of the LLM's tokens.",
      .type = kInteger, .range = {.min = 1, .max = 64}, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.adapter_width; }, {
      .key = "model.audio.adapter_width", .label = "Adapter width", .help = "Between the adapter's two linear layers.",
      .type = kInteger, .range = {.min = 1, .max = 65536}, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.adapter; }, {
      .key = "model.audio.adapter", .label = "Start from audio adapter",
      .help = "An export's audio.safetensors, or MooER's adapter_project.pt, to train further.",
      .type = kPath, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.cmvn; }, {
      .key = "model.audio.cmvn", .label = "CMVN file",
      .help = "Paraformer's means and scales. By default, the am.mvn beside its weights.",
      .type = kPath, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.real_length; }, {
      .key = "model.audio.real_length", .label = "Encode the real length",
      .help = "Whisper encodes only as much as a clip lasts, not 30 s of it and silence. Short clips cost far less.",
      .type = kBool, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.model.audio.normalize; }, {
      .key = "model.audio.normalize", .label = "Normalise waveforms",
      .help = "Gives each clip's samples mean 0 and variance 1 before its features are taken.",
      .type = kBool, .condition = condition, .applies = hears}));
}

void add_clip_rows(Rows& rows) {
  const std::string condition = "with task speech";
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.min_seconds; }, {
      .key = "data.min_seconds", .label = "Shortest clip", .help = "In seconds. Shorter ones are counted and left out.",
      .type = kNumber, .range = kFromZero, .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.max_seconds; }, {
      .key = "data.max_seconds", .label = "Longest clip",
      .help = "In seconds. Longer ones are counted and left out. auto is 30, if at most 5% of the clips are longer.",
      .type = kNumber, .range = {.min = 0, .max = 3600, .excludes_min = true}, .automatic = "auto",
      .condition = condition, .applies = hears}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.shuffle_window; }, {
      .key = "data.shuffle_window", .label = "Shuffle window",
      .help = "The shards are shuffled, and then each stretch of this many utterances, so that reading stays local.",
      .type = kInteger, .range = kCountFromOne, .condition = "with task speech, shuffled", .applies = shuffles_clips}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.max_bad_share; }, {
      .key = "data.max_bad_share", .label = "Most bad clips",
      .help = "Bad utterances are counted, named and left out. Past this share of all, the run is refused or stops.",
      .type = kNumber, .range = kShare, .condition = condition, .applies = hears}));
}

void add_data_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.train; }, {
      .key = "data.train", .label = "Training data", .help = "A file, a folder, a glob, or a list of them.",
      .type = kPathList, .basic = true, .required = true}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.weights; }, {
      .key = "data.weights", .label = "Weights",
      .help = "One for each entry of data.train: its share of the samples. Without them, an epoch has every sample once.",
      .type = kNumberList, .range = {.min = 0, .max = 1e15, .excludes_min = true}, .items_are_words = true}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.validation; }, {
      .key = "data.validation", .label = "Validation data",
      .help = "Rows that are measured and never trained on. Their loss picks the best checkpoint.",
      .type = kPathList, .basic = true}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.validation_fraction; }, {
      .key = "data.validation_fraction", .label = "Held-out fraction",
      .help = "In place of data.validation, validates on this part of the training data and does not train on it.",
      .type = kNumber, .range = kFraction}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.encoding; }, {
      .key = "data.encoding", .label = "Encoding",
      .help = "That of files with no byte-order mark, such as windows-1252 or gb18030. auto is UTF-8.",
      .type = kText, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.delimiter; }, {
      .key = "data.delimiter", .label = "Delimiter",
      .help = "Between the cells of CSV and TSV files: comma, semicolon, tab, pipe or one sign. auto goes by the header.",
      .type = kText, .automatic = "auto", .condition = "with task sft or pretrain", .applies = reads_rows}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.columns; }, {
      .key = "data.columns", .label = "Columns",
      .help = "Which field plays which role where the rows' shape is not recognised, as in "
              "{prompt: question, response: answer}.",
      .type = kTextMap, .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.max_length; }, {
      .key = "data.max_length", .label = "Longest sample",
      .help = "In tokens. sft cuts or drops longer samples, and pretrain makes windows of this length. auto "
              "keeps samples whole up to the model's context length, and makes windows of up to 1024.",
      .type = kInteger, .basic = true, .range = {.min = 2, .max = 1e9}, .automatic = "auto",
      .condition = "with text", .applies = reads_text}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.shuffle; }, {
      .key = "data.shuffle", .label = "Shuffle", .help = "A new order each epoch. Otherwise file order.",
      .type = kBool}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.drop_last; }, {
      .key = "data.drop_last", .label = "Drop the last batch",
      .help = "Leaves out an epoch's last step if it has fewer samples than the batch size.", .type = kBool}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.on_bad_row; }, {
      .key = "data.on_bad_row", .label = "On a bad row",
      .help = "error refuses to start. skip leaves such rows out, and counts and lists them.",
      .type = kChoice, .choices = {"error", "skip"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.on_long_row; }, {
      .key = "data.on_long_row", .label = "On a long row",
      .help = "cut keeps a row's first data.max_length tokens. drop leaves the row out. Both count and list such rows.",
      .type = kChoice, .choices = {"cut", "drop"}, .condition = "with task sft", .applies = tunes_on_rows}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.data.skip_steps; }, {
      .key = "data.skip_steps", .label = "Steps to skip",
      .help = "Steps or ranges, such as 120-130, whose samples are passed over. They keep their numbers.",
      .type = kTextList, .live = true, .items_are_words = true}));
}

void add_train_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.epochs; }, {
      .key = "train.epochs", .label = "Epochs", .help = "Passes over the training data.",
      .type = kInteger, .basic = true, .live = true, .range = kCountFromOne}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.max_steps; }, {
      .key = "train.max_steps", .label = "Step limit",
      .help = "Ends the run at this step if the epochs have not ended it. 0 is no limit.",
      .type = kInteger, .live = true, .range = kCount}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.batch_size; }, {
      .key = "train.batch_size", .label = "Batch size",
      .help = "Samples per optimizer step, over all ranks. auto follows the number of samples, or a DeepSpeed config.",
      .type = kInteger, .basic = true, .range = kCountFromOne, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.micro_batch_size; }, {
      .key = "train.micro_batch_size", .label = "Micro-batch size",
      .help = "The most samples in one forward pass on one rank. It changes memory and speed, not the result. auto "
              "fills a budget of tokens.",
      .type = kInteger, .range = kCountFromOne, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.micro_batch_tokens; }, {
      .key = "train.micro_batch_tokens", .label = "Micro-batch tokens",
      .help = "That budget. auto is what the planner expects to fit. A run that is out of memory lowers it.",
      .type = kInteger, .range = kCountFromOne, .automatic = "auto",
      .condition = "with an automatic micro-batch size", .applies = packs_by_tokens}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.precision; }, {
      .key = "train.precision", .label = "Precision",
      .help = "The dtype of the forward and backward passes. Updates are always in fp32. auto is bf16 on GPUs that "
              "have it, fp16 on older ones, and fp32 on the CPU.",
      .type = kChoice, .choices = {"auto", "fp32", "bf16", "fp16"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.clip_norm; }, {
      .key = "train.clip_norm", .label = "Gradient clipping",
      .help = "The largest global gradient norm that an update may use. 0 turns clipping off.",
      .type = kNumber, .live = true, .range = kFromZero}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.recompute; }, {
      .key = "train.recompute", .label = "Recompute activations",
      .help = "Gradient checkpointing: saves memory by running each layer's forward pass twice. auto recomputes "
              "as many layers as give the fastest step that fits on the GPUs, and none on the CPU.",
      .type = kBool, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.recompute_layers; }, {
      .key = "train.recompute_layers", .label = "Recomputed layers",
      .help = "Recomputes only this many layers of each stage, which saves less memory and takes less time.",
      .type = kInteger, .range = kCount, .condition = "without train.recompute", .applies = keeps_activations}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.validate_every; }, {
      .key = "train.validate_every", .label = "Validate every", .help = "In steps. 0 is at each epoch's end only.",
      .type = kInteger, .live = true, .range = kCount, .condition = "with validation data", .applies = validates}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.seed; }, {
      .key = "train.seed", .label = "Seed", .help = "Fixes the sample order, dropout and fresh weights.",
      .type = kInteger, .range = kFromZero}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.deterministic; }, {
      .key = "train.deterministic", .label = "Deterministic kernels",
      .help = "Uses only kernels that repeat bit for bit, which is slower on a GPU. The CPU's always do.",
      .type = kBool}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.max_restarts; }, {
      .key = "train.max_restarts", .label = "Restarts",
      .help = "How often a run whose rank dies or freezes goes on from its last checkpoint by itself.",
      .type = kInteger, .range = kCount}));
}

void add_early_stopping_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.early_stopping.patience; }, {
      .key = "train.early_stopping.patience", .label = "Early stopping patience",
      .help = "Ends the run after this many validations in a row without an improvement. 0 never does.",
      .type = kInteger, .live = true, .range = kCount, .condition = "with validation data", .applies = validates}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.early_stopping.min_delta; }, {
      .key = "train.early_stopping.min_delta", .label = "Least improvement",
      .help = "By how much the validation loss must fall to count as an improvement.",
      .type = kNumber, .live = true, .range = kFromZero, .condition = "with validation data", .applies = validates}));
}

void add_loss_scale_rows(Rows& rows) {
  const std::string condition = "with fp16 and a dynamic loss scale";
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.dynamic; }, {
      .key = "train.loss_scale.dynamic", .label = "Dynamic loss scale",
      .help = "Lowers the scale after overflows and raises it after steps without any.",
      .type = kBool, .condition = "with fp16", .applies = uses_fp16}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.initial; }, {
      .key = "train.loss_scale.initial", .label = "First loss scale",
      .help = "The scale at the first step, and throughout if it is not dynamic.",
      .type = kNumber, .range = kPositive, .condition = "with fp16", .applies = uses_fp16}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.window; }, {
      .key = "train.loss_scale.window", .label = "Loss scale window",
      .help = "Steps without an overflow before the scale doubles.",
      .type = kInteger, .range = kCountFromOne, .condition = condition, .applies = scales_dynamically}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.hysteresis; }, {
      .key = "train.loss_scale.hysteresis", .label = "Loss scale hysteresis",
      .help = "Overflows before the scale halves.",
      .type = kInteger, .range = kCountFromOne, .condition = condition, .applies = scales_dynamically}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.consecutive_hysteresis; }, {
      .key = "train.loss_scale.consecutive_hysteresis", .label = "Overflows in a row",
      .help = "Only overflows in a row count towards the hysteresis.",
      .type = kBool, .condition = condition, .applies = scales_dynamically}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.train.loss_scale.min; }, {
      .key = "train.loss_scale.min", .label = "Lowest loss scale", .help = "The scale never falls below this.",
      .type = kNumber, .range = kPositive, .condition = condition, .applies = scales_dynamically}));
}

void add_optimizer_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.type; }, {
      .key = "optimizer.type", .label = "Optimizer",
      .help = "adamw decays the weights directly. adam and sgd add the decay to the gradient.",
      .type = kChoice, .choices = {"adamw", "adam", "sgd"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.lr; }, {
      .key = "optimizer.lr", .label = "Learning rate",
      .help = "The schedule's peak. auto follows what is trained, the model's width and the number of steps.",
      .type = kNumber, .basic = true, .live = true, .range = kFromZero, .automatic = "auto",
      .condition = "unless the schedule is piecewise", .applies = has_peak_rate}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.betas; }, {
      .key = "optimizer.betas", .label = "Betas", .help = "The decay rates of Adam's two moments.",
      .type = kNumberList, .range = kFraction, .length = 2, .items_are_words = true,
      .condition = "with adamw and adam", .applies = uses_adam}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.eps; }, {
      .key = "optimizer.eps", .label = "Epsilon", .help = "Added to the denominator of Adam's update.",
      .type = kNumber, .range = kPositive, .condition = "with adamw and adam", .applies = uses_adam}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.moments; }, {
      .key = "optimizer.moments", .label = "Moments' precision",
      .help = "bf16 halves the memory of Adam's moments. They are rounded at random, so small changes still add up.",
      .type = kChoice, .choices = {"fp32", "bf16"}, .condition = "with adamw and adam", .applies = uses_adam}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.momentum; }, {
      .key = "optimizer.momentum", .label = "Momentum", .help = "The share of the last update that the next repeats.",
      .type = kNumber, .range = kFraction, .condition = "with sgd", .applies = uses_sgd}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.weight_decay; }, {
      .key = "optimizer.weight_decay", .label = "Weight decay",
      .help = "Pulls the weights towards zero.", .type = kNumber, .range = kFromZero}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.optimizer.decay_all; }, {
      .key = "optimizer.decay_all", .label = "Decay every tensor",
      .help = "Decays biases and norms too, as DeepSpeed's optimizers do.", .type = kBool}));
}

void add_schedule_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.type; }, {
      .key = "schedule.type", .label = "Schedule",
      .help = "The learning rate after the warm-up. linear and cosine fall to zero over the run. piecewise takes "
              "its rates from a list, and has no warm-up. The last three are DeepSpeed's WarmupLR, WarmupDecayLR and "
              "WarmupCosineLR.",
      .type = kChoice,
      .choices = {"constant", "linear", "cosine", "piecewise", "warmup", "warmup_decay", "warmup_cosine"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.warmup_steps; }, {
      .key = "schedule.warmup_steps", .label = "Warm-up steps",
      .help = "Updates over which the rate rises from zero to its peak. auto is 5% of the run.",
      .type = kInteger, .range = kCount, .automatic = "auto",
      .condition = "unless the schedule is piecewise or has a warm-up share", .applies = counts_warmup}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.warmup_ratio; }, {
      .key = "schedule.warmup_ratio", .label = "Warm-up share",
      .help = "The warm-up as a share of the run's steps, rounded up. auto takes the warm-up steps.",
      .type = kNumber, .range = kShare, .automatic = "auto",
      .condition = "unless the schedule is piecewise", .applies = has_peak_rate}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.boundaries; }, {
      .key = "schedule.boundaries", .label = "Boundaries",
      .help = "Rising counts of updates. After each, the next of the rates applies.",
      .type = kIntegerList, .range = kCountFromOne, .items_are_words = true,
      .condition = "with a piecewise schedule", .applies = is_piecewise}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.values; }, {
      .key = "schedule.values", .label = "Rates", .help = "The learning rates: one more than there are boundaries.",
      .type = kNumberList, .range = kFromZero, .items_are_words = true,
      .condition = "with a piecewise schedule", .applies = is_piecewise}));
}

void add_deepspeed_schedule_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.warmup_shape; }, {
      .key = "schedule.warmup_shape", .label = "Warm-up shape",
      .help = "Whether the rate rises with the logarithm of the step, or with the step.",
      .type = kChoice, .choices = {"log", "linear"},
      .condition = "with DeepSpeed's schedules", .applies = has_deepspeed_schedule}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.warmup_min_lr; }, {
      .key = "schedule.warmup_min_lr", .label = "Lowest rate",
      .help = "Where the warm-up begins, and where warmup_decay ends.", .type = kNumber, .range = kFromZero,
      .condition = "with warmup and warmup_decay", .applies = has_lowest_rate}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.warmup_min_ratio; }, {
      .key = "schedule.warmup_min_ratio", .label = "First share of the rate",
      .help = "Where the warm-up begins, as a share of the peak.", .type = kNumber, .range = kShare,
      .condition = "with warmup_cosine", .applies = is_warmup_cosine}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.final_ratio; }, {
      .key = "schedule.final_ratio", .label = "Last share of the rate",
      .help = "Where the cosine ends, as a share of the peak.", .type = kNumber, .range = kShare,
      .condition = "with warmup_cosine", .applies = is_warmup_cosine}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.schedule.total_steps; }, {
      .key = "schedule.total_steps", .label = "Schedule length",
      .help = "The update at which the rate has fallen to its lowest. It does not end the run. auto is the run's length.",
      .type = kInteger, .range = {.min = 1, .max = 1e15}, .automatic = "auto",
      .condition = "with warmup_decay and warmup_cosine", .applies = has_own_length}));
}

void add_parallel_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.device; }, {
      .key = "parallel.device", .label = "Device", .help = "auto is cuda where there is a GPU, and else cpu.",
      .type = kChoice, .basic = true, .choices = {"auto", "cpu", "cuda"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.devices; }, {
      .key = "parallel.devices", .label = "GPUs",
      .help = "The numbers of the GPUs to use. all leaves out those that are too old, or much weaker than the best.",
      .type = kIntegerList, .range = {.min = 0, .max = 1023}, .items_are_words = true, .automatic = "all",
      .condition = "on cuda", .applies = may_use_gpus}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.ranks; }, {
      .key = "parallel.ranks", .label = "Ranks",
      .help = "Training processes in all. auto is one for each GPU, or on cpu one for each pipeline stage.",
      .type = kInteger, .basic = true, .range = {.min = 1, .max = 4096}, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.zero; }, {
      .key = "parallel.zero", .label = "ZeRO stage",
      .help = "What the ranks share out: 0 nothing, 1 the optimizer's state, 2 the gradients too, 3 the weights too. "
              "auto is 1 with a pipeline and 3 with placement auto or const. Otherwise it is the fastest that fits on "
              "GPUs, and 2 on the CPU.",
      .type = kInteger, .basic = true, .range = {.min = 0, .max = 3}, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.placement; }, {
      .key = "parallel.placement", .label = "Placement",
      .help = "Where the optimizer's state lives, and under ZeRO 3 the weights. cpu keeps them in the host's memory. "
              "const keeps on the device what fits in a budget, and auto measures that budget in the first step.",
      .type = kChoice, .choices = {"device", "cpu", "auto", "const"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.device_budget; }, {
      .key = "parallel.device_budget", .label = "Device budget",
      .help = "The most bytes of weights, gradients and optimizer state on a rank's device. auto is what the "
              "activations leave free.",
      .type = kInteger, .range = kFromZero, .automatic = "auto",
      .condition = "with placement auto or const", .applies = has_budget}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.chunk_size; }, {
      .key = "parallel.chunk_size", .label = "Chunk size",
      .help = "The most elements in one of the flat buffers that hold the parameters. auto searches for the size that "
              "they fill best.",
      .type = kInteger, .range = {.min = 1, .max = 1e12}, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.pipeline; }, {
      .key = "parallel.pipeline", .label = "Pipeline stages",
      .help = "How many parts the model is cut into, each on ranks of its own. It must divide the ranks. auto is "
              "1, unless a pipeline is clearly faster on the GPUs, parallel.zero is auto and placement is device.",
      .type = kInteger, .range = {.min = 1, .max = 4096}, .automatic = "auto"}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.stage_blocks; }, {
      .key = "parallel.stage_blocks", .label = "Blocks by stage",
      .help = "How many blocks each stage takes. The embedding, each layer and the head are a block each. auto "
              "balances their cost.",
      .type = kIntegerList, .range = kCountFromOne, .items_are_words = true, .automatic = "auto",
      .condition = "with a pipeline", .applies = has_stages}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.backend; }, {
      .key = "parallel.backend", .label = "Communication",
      .help = "auto is nccl between GPUs, and else gloo. gloo goes through the host's memory, and lets ranks share a "
              "gpu.",
      .type = kChoice, .choices = {"auto", "nccl", "gloo"}, .condition = "on cuda", .applies = may_use_gpus}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.reduce_dtype; }, {
      .key = "parallel.reduce_dtype", .label = "Reduction dtype",
      .help = "The dtype in which gradients cross the link between ranks. bf16 halves the bytes, and rounds each sum.",
      .type = kChoice, .choices = {"fp32", "bf16"}}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.link_speed; }, {
      .key = "parallel.link_speed", .label = "Link speed",
      .help = "The GB/s between GPUs that step times are estimated with. auto goes by their NVLinks or PCIe slots.",
      .type = kNumber, .range = {.min = 0.001, .max = 1e6}, .automatic = "auto", .condition = "on cuda", .applies = may_use_gpus}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.parallel.heartbeat_timeout; }, {
      .key = "parallel.heartbeat_timeout", .label = "Heartbeat time-out",
      .help = "Seconds without a heartbeat after which a rank counts as frozen. A slow step does not silence one. "
              "GPUs count as hung after 10 times as long without progress.",
      .type = kNumber, .range = {.min = 1, .max = 1e6}}));
}

void add_checkpoint_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.checkpoint.every_steps; }, {
      .key = "checkpoint.every_steps", .label = "Save every",
      .help = "In steps; 0 for never. Each epoch's end, each best validation and the last step are saved besides.",
      .type = kInteger, .live = true, .range = kCount}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.checkpoint.keep; }, {
      .key = "checkpoint.keep", .label = "Checkpoints kept",
      .help = "How many of the newest to keep; 0 for all. Epoch ends, the last step, the best, pinned ones and those "
              "that a branch starts from are kept besides.",
      .type = kInteger, .live = true, .range = kCount}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.checkpoint.keep_epoch_ends; }, {
      .key = "checkpoint.keep_epoch_ends", .label = "Keep epoch ends",
      .help = "Otherwise they make way for newer checkpoints like any other.", .type = kBool, .live = true}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.checkpoint.background; }, {
      .key = "checkpoint.background", .label = "Save in the background",
      .help = "Writes from a copy in the host's memory while training goes on, where there is room for one.",
      .type = kBool}));
}

void add_generate_rows(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.generate.prompts; }, {
      .key = "generate.prompts", .label = "Sample prompts",
      .help = "The model answers these before the first step, at each validation and after the last step.",
      .type = kTextList, .condition = "with task sft or pretrain", .applies = reads_rows}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.generate.max_new_tokens; }, {
      .key = "generate.max_new_tokens", .label = "Longest answer", .help = "In tokens.",
      .type = kInteger, .range = kCountFromOne, .condition = "with sample prompts or speech", .applies = generates}));
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.generate.clips; }, {
      .key = "generate.clips", .label = "Clips to transcribe",
      .help = "At each validation, this many of its clips are transcribed for the word and character error rates.",
      .type = kInteger, .range = kCount, .condition = "with task speech", .applies = hears}));
}

void add_deepspeed_row(Rows& rows) {
  rows.push_back(bound(+[](Recipe& r) -> auto& { return r.deepspeed; }, {
      .key = "deepspeed", .label = "DeepSpeed config",
      .help = "A ds_config.json, which fills the settings above. One that the recipe contradicts is an error.",
      .type = kPath}));
}
// clang-format on

}  // namespace

const std::vector<Setting>& settings() {
  static const Rows kRows = [] {
    Rows rows;
    for (const auto add :
         {add_run_rows, add_model_rows, add_lora_rows, add_audio_rows, add_data_rows, add_clip_rows, add_train_rows,
          add_early_stopping_rows, add_loss_scale_rows, add_optimizer_rows, add_schedule_rows,
          add_deepspeed_schedule_rows, add_parallel_rows, add_checkpoint_rows, add_generate_rows, add_deepspeed_row}) {
      add(rows);
    }
    return rows;
  }();
  return kRows;
}

}  // namespace trainyard
