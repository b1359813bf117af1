#include "job/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/hash.h"
#include "evaluation/inputs/eval_rows.h"
#include "evaluation/inputs/run_needs.h"
#include "job/defaults.h"
#include "job/job_data.h"
#include "job/model_hardware.h"
#include "job/teacher_source.h"
#include "job/untrained_tokens.h"
#include "modalities/text/prompts.h"
#include "modalities/traits.h"
#include "model/parts/decoder_spec.h"
#include "model/parts/part.h"
#include "model/source/adapter_base.h"
#include "model/source/audio_weights.h"
#include "model/source/base_weights.h"
#include "model/source/peft_adapter.h"
#include "plan/fit.h"
#include "plan/layout_search.h"
#include "recipe/import/deepspeed.h"
#include "recipe/settings.h"
#include "schedule/learning_rate.h"

namespace trainyard {
namespace {

void require_steps(const Job& job, std::int64_t steps) {
  if (steps == 0) {
    throw SettingError("data.drop_last", fmt::format("The {} samples do not fill one batch of {}, so there would be no "
                                                     "step. Turn this setting off, or lower train.batch_size.",
                                                     job.train.size(), job.recipe.train.batch_size));
  }
}

/// The usual list of targets, q_proj and its kin, is older than the delta rule.
bool adapts_attention_but_no_delta_rule(const ModelSpec& spec) {
  const std::vector<const DeltaRuleSpec*> delta_rules = parts_of<DeltaRuleSpec>(spec);
  const auto is_frozen = [&](const DeltaRuleSpec* part) {
    return part->in_proj.adapters.empty() && part->out_proj.adapters.empty() && !spec.tensors[part->conv].trained;
  };
  const auto is_adapted = [](const AttentionSpec* part) { return !part->qkv_proj.adapters.empty(); };
  return !delta_rules.empty() && std::ranges::all_of(delta_rules, is_frozen) &&
         std::ranges::any_of(parts_of<AttentionSpec>(spec), is_adapted);
}

void add_notices(Job& job) {
  const Recipe& recipe = job.recipe;
  for (const Setting& setting : settings()) {
    // A started run stores every setting, including defaults that may have changed since.
    if (job.model.is_run_copy || setting.applies(recipe) ||
        get_setting(recipe, setting.key) == default_setting(setting.key))
      continue;
    job.notices.push_back(fmt::format("{} has no effect here. It applies {}.", setting.key, setting.condition));
  }
  for (const auto& [name, value] : recipe.model.template_kwargs) {
    if (!job.model.has_tokenizer()) break;
    // The line that sets the variable already mentions it twice.
    const std::string source = job.model.text().chat_template_source();
    const std::regex word(fmt::format(R"(\b{}\b)", name));
    if (source.empty() || std::distance(std::sregex_iterator(source.begin(), source.end(), word), {}) > 2) continue;
    job.notices.push_back(fmt::format("model.template_kwargs has {}, which the chat template never reads.", name));
  }
  if (adapts_attention_but_no_delta_rule(job.model.spec)) {
    job.notices.emplace_back(
        "model.lora.targets leaves out this model's linear attention. To adapt it too, add in_proj_qkv, in_proj_z and "
        "out_proj, or use all-linear.");
  }
  if (recipe.checkpoint.background && job.snapshot_bytes == 0 && !job.memory_error) {
    job.notices.emplace_back(
        "The host has no room for a copy of a checkpoint, so training waits while one is written.");
  }
  if (job.plan.device.backend.is_simulated) {
    job.notices.emplace_back(job.plan.device.backend.holds_values
                                 ? "The GPUs are simulated, so no time or speed is a measurement."
                                 : "The GPUs are simulated and hold no values. No loss, time or speed means anything, "
                                   "and no checkpoint is saved.");
  }
  std::ranges::move(schedule_notices(recipe.schedule, job.plan.steps), std::back_inserter(job.notices));
}

/// Returns the job's model with the LoRA and quantization settings of `changed`.
ModelSpec model_for(const Recipe& changed, const Job& job) {
  const ModelSettings& wanted = changed.model;
  if (!wanted.lora && wanted.quantize == Quantization::kNone) return job.model.spec;
  if (!wanted.lora) throw SettingError("model.quantize", "Quantization needs LoRA.");
  if (!job.model.has_tokenizer()) throw SettingError("model.lora", "LoRA adapts text models only.");
  ModelSpec spec = job.model.spec;
  if (!spec.lora) {
    spec = make_model_spec(spec.decoder(), wanted.lora);
    if (job.model.encoder) spec = with_audio(spec, job.model.encoder->encoder, wanted.audio);
  }
  return with_quantization(spec, wanted.quantize);
}

Workload workload_of(const Job& job) {
  const Dataset* validation = job.validation ? &*job.validation : nullptr;
  const std::int64_t context = job.model.has_tokenizer() ? job.model.spec.decoder().max_positions : 0;
  Workload workload = Workload::of(job.train, validation, job.recipe, context);
  if (job.teacher) workload.teacher = std::make_shared<const ModelSpec>(job.teacher->spec);
  const GenerateSettings& generate = job.recipe.generate;
  GenerationLoad& load = workload.generation;
  load = {std::ssize(generate.prompts), 0, generate.max_new_tokens};
  for (const std::string& prompt : generate.prompts) {
    const std::vector<Token> tokens = encode_task_prompt(job.model.text(), job.recipe, prompt);
    load.longest_prompt = std::max(load.longest_prompt, std::ssize(tokens));
  }
  if (traits_of(job.recipe.task).scores_transcripts && job.validation) {
    load = {std::min(generate.clips, job.validation->size()), job.validation->longest(), generate.max_new_tokens};
  }
  const EvalSettings& eval = job.recipe.eval;
  load = with_evaluation(load, job.recipe, validation,
                         eval.verdict || !validation_scorers(job.recipe).empty() ? eval.rows : 0,
                         eval.verdict ? load_general_prompts(job.recipe, job.model) : std::vector<GeneralPrompt>());
  return workload;
}

/// `job` and `workload` must outlive the planner.
Planner planner_for(const Job& job, const Workload& workload) {
  return [&job, &workload](const Recipe& changed) {
    return make_fastest_plan(changed, model_for(changed, job), workload, job.hardware);
  };
}

/// Plans the run, choosing ZeRO stage, pipeline stages and GRPO's decoding batch where the recipe says `auto`.
void plan_job(Job& job) {
  const Recipe recipe = job.recipe;
  const Workload workload = workload_of(job);
  require_steps(job, workload.steps);
  const Planner planner = planner_for(job, workload);
  job.plan = planner(recipe);
  if (!recipe.parallel.zero) job.chosen_keys.emplace_back("parallel.zero");
  if (!recipe.parallel.pipeline) job.chosen_keys.emplace_back("parallel.pipeline");
  job.recipe.parallel.zero = job.plan.zero;
  job.recipe.parallel.pipeline = std::ssize(job.plan.stages);
  if (recipe.task == Task::kGrpo && !recipe.objective.decode_batch_size) {
    // It depends on free memory, and another size would round differently and so sample other tokens.
    job.chosen_keys.emplace_back("objective.decode_batch_size");
    job.recipe.objective.decode_batch_size = job.plan.generation.sequences;
  }
  job.memory_error = explain_memory_shortage(recipe, job.plan, job.hardware, planner);
  job.snapshot_bytes = job.plan.snapshot_bytes;
}

std::string main_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  // A preset's weights are initialized from the seed at every start.
  if (is_preset(model.weights)) return fmt::format("{} seed {}", model.weights, recipe.train.seed);
  return BaseWeights(model, progress).fingerprint();
}

std::string audio_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  if (!model.encoder) return "";
  const bool has_random_frozen = is_preset(model.encoder->weights) || model.spec.has_frozen(ModelPart::kProjector);
  return fmt::format(" audio {} seed {}", AudioWeights(*model.encoder, model.spec, progress).fingerprint(),
                     has_random_frozen ? recipe.train.seed : 0);
}

/// Fingerprints a LoRA adapter that a speech run loads but does not train.
std::string frozen_lora_fingerprint(const ModelSource& model, const ProgressSink& progress) {
  const ModelSpec& spec = model.spec;
  if (!spec.lora || spec.tensors[spec.adapters().front().a].trained) return "";
  const PeftAdapter adapter(model.adapter, progress);
  Hasher hasher;
  for (const StoredTensor& tensor : adapter.files().tensors()) hasher.add(first_bytes(adapter.files(), tensor));
  return " lora " + hasher.digest();
}

}  // namespace

std::vector<std::string> fetch_weights(Job& job, const ProgressSink& progress) {
  ModelSource& model = job.model;
  if (model.encoder) model.encoder->weights = AudioWeights(*model.encoder, model.spec, progress).location();
  if (!is_preset(model.weights)) {
    const bool are_new = !has_weight_files(model.weights) || !model.parent.empty();
    const BaseWeights base(model, progress);
    model.weights = base.folder();
    if (model.spec.lora) model.base_samples = sample_weights(base.files(), model.spec);
    // The plan was made before the weights were downloaded, or exported from another run.
    if (are_new && adapt_untrained_tokens(job)) {
      for (const std::string& key : std::exchange(job.chosen_keys, {})) set_setting(job.recipe, key, "auto", {});
      plan_job(job);
      require_fit(job);
    }
  }
  fetch_teacher(job, progress);
  return check_adapter_base(job.recipe, model, progress);
}

std::string frozen_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  const std::string main = model.spec.has_frozen(ModelPart::kMain) ? main_fingerprint(recipe, model, progress) : "";
  return main + (recipe.model.quantize == Quantization::kNf4 ? " as nf4" : "") +
         frozen_lora_fingerprint(model, progress) + audio_fingerprint(recipe, model, progress);
}

std::string base_fingerprint(const Recipe& recipe, const ModelSource& model, const ProgressSink& progress) {
  return main_fingerprint(recipe, model, progress) + audio_fingerprint(recipe, model, progress);
}

Job prepare_job(Recipe recipe, ModelSource model, const ProgressSink& progress, const Hardware& hardware,
                std::optional<ModelSource> teacher) {
  if (!teacher) teacher = open_teacher(recipe, model, progress);
  std::vector<std::string> notices = model.notices;
  std::ranges::move(resolve_for_model(recipe, model.spec, hardware, teacher ? &teacher->spec : nullptr),
                    std::back_inserter(notices));
  if (!recipe.deepspeed.empty()) {
    std::ranges::move(finalize_deepspeed(recipe, read_deepspeed_config(recipe.deepspeed)), std::back_inserter(notices));
  }
  recipe.model.lora = model.spec.lora;  // Includes what a loaded adapter supplied, so that the run stores it.
  Job job{.recipe = recipe,
          .hardware = hardware,
          .model = std::move(model),
          .teacher = std::move(teacher),
          .notices = std::move(notices)};
  choose_data_defaults(job, progress);
  load_job_data(job, progress);
  check_teacher(job);
  check_eval_settings(job.recipe, job.validation);
  choose_training_defaults(job);

  adapt_untrained_tokens(job);
  plan_job(job);
  add_notices(job);
  // The token budget depends on free memory, and a different budget on resume would change the rounding.
  if (recipe.train.deterministic && job.plan.device.backend.is_gpu && !recipe.train.micro_batch_size &&
      !job.memory_error) {
    job.recipe.train.micro_batch_tokens = job.plan.packing.tokens;
  }
  return job;
}

std::optional<Fit> find_fit(const Job& job, const std::set<std::string>& fixed_keys) {
  if (!job.memory_error) return Fit{{}, job.plan.peak().total()};
  const Workload workload = workload_of(job);
  Recipe asked = job.recipe;
  for (const std::string& key : job.chosen_keys) set_setting(asked, key, "auto", {});
  return find_fit(asked, job.hardware, planner_for(job, workload), fixed_keys);
}

void require_fit(const Job& job) {
  if (job.memory_error) throw InputError(*job.memory_error);
}

}  // namespace trainyard
