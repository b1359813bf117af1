#include "train/evaluator.h"

#include <algorithm>
#include <numeric>

#include "audio/error_rate.h"
#include "base/activity.h"
#include "base/stopwatch.h"
#include "modalities/text/prompts.h"
#include "modalities/traits.h"
#include "train/all_ranks.h"
#include "train/score_sums.h"

namespace trainyard {
namespace {

EvalRows read_rows(const Job& job) {
  // Where nothing is generated, a row costs little, and more rows give narrower intervals.
  constexpr std::int64_t kRowsWithoutAnswers = 10'000;
  const EvalSettings& settings = job.recipe.eval;
  if (!job.validation || (!settings.verdict && validation_scorers(job.recipe).empty())) return {};
  const AnswerKind kind = answer_kind(job.recipe, *job.validation);
  return read_eval_rows(job.recipe, *job.model.modality, *job.validation, kind,
                        is_generated(kind) && scores_answers(job.recipe) ? settings.rows : kRowsWithoutAnswers);
}

}  // namespace

Evaluator::Evaluator(const Job& job, Trainer& trainer)
    : job_(job),
      mesh_(trainer.executor().mesh()),
      trainer_(trainer),
      predictor_(trainer.executor(), job.recipe, job.model),
      bad_samples_(job.recipe, job.validation.value_or(Dataset()), Split::kValidation, mesh_),
      rows_(read_rows(job)) {}

MetricsRow Evaluator::validate(const Position& position) {
  if (job_.recipe.task == Task::kGrpo)
    return {.step = position.step, .epoch = position.epoch, .split = Split::kValidation};
  const auto start = Clock::now();
  const GpuSection section(backend_of(mesh_.device).is_gpu);
  // Several batches at a time fill the micro-batches without putting the whole set on the device.
  const std::int64_t stride = Workload::kValidationBatches * job_.recipe.train.batch_size;
  const std::int64_t samples = job_.validation->size();
  ScoreSums sums(*job_.validation, trainer_.objective());
  for (std::int64_t first = 0; first < samples; first += stride) {
    std::vector<std::int64_t> indices(std::min(stride, samples - first));
    std::iota(indices.begin(), indices.end(), first);
    Step step{{indices}, pack_step(*job_.validation, indices, job_.plan.packing, mesh_.data.rank())};
    bad_samples_.drop_from(step.packed, indices, job_.plan.packing);
    const ReadyStep ready = trainer_.source().prepare(step, Split::kValidation);
    sums.add(step.packed, trainer_.executor().evaluate(ready.batches, trainer_.objective()), ready.denominator);
  }
  MetricsRow row = sums.mean_over(mesh_.control.all_gather_object(sums.to_json()));
  row.step = position.step;
  row.epoch = position.epoch;
  row.split = Split::kValidation;
  if (traits_of(job_.recipe.task).scores_transcripts && job_.recipe.generate.clips > 0) add_error_rates(row);
  row.seconds = seconds_since(start);
  return row;
}

void Evaluator::add_error_rates(MetricsRow& row) {
  const Dataset& dataset = *job_.validation;
  const GenerateSettings& settings = job_.recipe.generate;
  std::vector<std::int64_t> clips = evenly_spaced(dataset.size(), settings.clips);
  std::erase_if(clips, [&](std::int64_t clip) { return bad_samples_.has_failed(clip); });
  ErrorRates rates;
  for (std::size_t i = 0; const Reply& reply : predictor_.transcribe(dataset, clips, settings.max_new_tokens)) {
    rates.add(dataset.reference_text(clips[i++]), reply.text);
  }
  row.set("wer", rates.words.rate());
  row.set("cer", rates.characters.rate());
}

void Evaluator::add_scores(MetricsRow& row) {
  const EvalSettings& settings = job_.recipe.eval;
  const std::vector<std::string> scorers = validation_scorers(job_.recipe);
  if (scorers.empty()) return;
  const auto start = Clock::now();
  std::vector<RowOutput> outputs(rows_.starts.size());
  predictor_.add_answers(rows_, outputs);
  std::vector<ScorerInput> answers;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const RowContent& content = rows_.contents[i];
    if (outputs[i].prediction) answers.push_back({content.prompt, content.reference, *outputs[i].prediction});
  }
  for (const std::string& name : scorers) {
    const Json mean = wait_for_rank_zero(mesh_.control, [&](const std::function<void()>& on_tick) {
      if (answers.empty()) throw InputError("No validation row has a reply within data.max_length to score against.");
      const std::vector<double> scores = Scorer(name).score(answers, {std::chrono::seconds(settings.timeout), on_tick});
      return std::reduce(scores.begin(), scores.end()) / static_cast<double>(scores.size());
    });
    row.set(name, mean.get<double>());
  }
  if (job_.recipe.task == Task::kGrpo) {
    const ObjectiveSettings& objective = job_.recipe.objective;
    double reward = 0;
    for (std::size_t i = 0; i < objective.rewards.size(); ++i) {
      reward += objective.reward_weight(i) * row.find(objective.rewards[i]).value();
    }
    row.set("reward", reward);
    row.loss -= reward;
    row.samples = std::ssize(answers);
  }
  row.seconds += seconds_since(start);
}

std::vector<Reply> Evaluator::answer_prompts() {
  const GenerateSettings& settings = job_.recipe.generate;
  std::vector<std::vector<Token>> prompts;
  prompts.reserve(settings.prompts.size());
  for (const std::string& prompt : settings.prompts) {
    prompts.push_back(encode_task_prompt(job_.model.text(), job_.recipe, prompt));
  }
  return predictor_.answer(prompts, settings.max_new_tokens);
}

}  // namespace trainyard
