#include "train/evaluator.h"

#include <algorithm>
#include <numeric>

#include "audio/error_rate.h"
#include "base/activity.h"
#include "base/stopwatch.h"
#include "infer/generate.h"
#include "infer/transcribe.h"
#include "modalities/text/prompts.h"
#include "modalities/traits.h"
#include "train/score_sums.h"
#include "train/trainer.h"

namespace trainyard {

Evaluator::Evaluator(const Job& job, Executor& executor)
    : job_(job), mesh_(executor.mesh()), executor_(executor), bad_samples_(job, Split::kValidation, mesh_) {}

MetricsRow Evaluator::validate(const Position& position) {
  const auto start = Clock::now();
  const GpuSection section(backend_of(mesh_.device).is_gpu);
  // Eight batches at a time fill the micro-batches without putting the whole set on the device.
  const std::int64_t stride = 8 * job_.recipe.train.batch_size;
  const std::int64_t samples = job_.validation->size();
  ScoreSums sums(*job_.validation);
  for (std::int64_t first = 0; first < samples; first += stride) {
    std::vector<std::int64_t> indices(std::min(stride, samples - first));
    std::iota(indices.begin(), indices.end(), first);
    const PackedStep packed = pack(indices);
    sums.add(packed, executor_.evaluate(make_batches(packed, executor_)));
  }
  MetricsRow row = sums.mean_over(mesh_.control.all_gather_object(sums.to_json()));
  row.step = position.step;
  row.epoch = position.epoch;
  row.split = Split::kValidation;
  if (traits_of(job_.recipe.task).scores_transcripts && job_.recipe.generate.clips > 0) add_error_rates(row);
  row.seconds = seconds_since(start);
  return row;
}

PackedStep Evaluator::pack(std::span<const std::int64_t> indices) {
  PackedStep packed = pack_step(*job_.validation, indices, job_.plan.packing, mesh_.data.rank());
  bad_samples_.drop_from(packed, indices, job_.plan.packing);
  return packed;
}

void Evaluator::add_error_rates(MetricsRow& row) {
  const Dataset& dataset = *job_.validation;
  const GenerateSettings& settings = job_.recipe.generate;
  std::vector<std::int64_t> indices(std::min(settings.clips, dataset.size()));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * dataset.size() / std::ssize(indices);
  ErrorRates own;
  for (const MicroBatch& batch : pack(indices).micro_batches) {
    const auto texts = transcribe(executor_, job_.model.text(), prompts_of(batch), 1, settings.max_new_tokens);
    for (std::size_t i = 0; i < texts.size() && mesh_.stage() == 0; ++i) {
      own.add(dataset.reference_text(batch.samples[i]), texts[i]);
    }
  }
  const auto rate_over_ranks = [&](const ErrorCount& count) {
    ErrorCount sum;
    for (const Json& part : mesh_.control.all_gather_object({count.edits, count.reference})) {
      sum.edits += part[0].get<std::int64_t>();
      sum.reference += part[1].get<std::int64_t>();
    }
    return sum.rate();
  };
  row.set("wer", rate_over_ranks(own.words));
  row.set("cer", rate_over_ranks(own.characters));
}

std::string Evaluator::answer(const std::string& prompt) {
  const std::vector<Token> question = encode_task_prompt(job_.model.text(), job_.recipe.task, prompt);
  return generate_greedy(executor_, job_.model.text(), question, job_.recipe.generate.max_new_tokens).text;
}

}  // namespace trainyard
