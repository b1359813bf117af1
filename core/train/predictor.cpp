#include "train/predictor.h"

#include <algorithm>
#include <cmath>

#include "base/activity.h"
#include "infer/transcribe.h"
#include "train/batches.h"

namespace trainyard {
namespace {

void set_prediction(RowOutput& output, std::string text, FinishReason reason) {
  output.prediction = std::move(text);
  output.is_cut = reason != FinishReason::kStop;
}

/// Returns the first few micro-batches' worth of the samples.
std::span<const std::int64_t> next_part(std::span<const std::int64_t> indices, const Dataset& dataset,
                                        const Executor& executor, const Recipe& recipe) {
  constexpr std::int64_t kMicroBatchesAtOnce = 4;
  constexpr std::int64_t kTaughtStepsAtOnce = 8;  // The plan has room for the teacher's hidden states of so many.
  const Plan& plan = executor.plan();
  const std::int64_t enough =
      kMicroBatchesAtOnce * plan.device.backend.micro_batch_rows * executor.mesh().control.size();
  std::int64_t end = 0;
  for (std::int64_t rows = 0; end < std::ssize(indices) && rows < enough;) rows += dataset.length(indices[end++]);
  if (plan.teacher) end = std::min(end, kTaughtStepsAtOnce * std::max<std::int64_t>(recipe.train.batch_size, 1));
  return indices.first(end);
}

}  // namespace

Predictor::Predictor(Executor& executor, const Recipe& recipe, const ModelSource& model, ProgressSink progress)
    : executor_(executor),
      mesh_(executor.mesh()),
      recipe_(recipe),
      model_{.recipe = recipe, .source = model},
      progress_(std::move(progress)) {}

void Predictor::report(const Progress& progress) const {
  if (progress_) progress_(progress);
}

std::vector<double> Predictor::per_sample(BadSamples& samples, std::span<const std::int64_t> indices, const char* task,
                                          const std::function<std::vector<double>(const PackedStep&)>& measure) {
  const Plan& plan = executor_.plan();
  const Dataset& dataset = samples.dataset();
  std::vector<double> values(indices.size(), NAN);
  for (std::size_t done = 0; done < indices.size();) {
    report({task, static_cast<std::int64_t>(done), std::ssize(indices)});
    const GpuSection section(plan.device.backend.is_gpu);
    const auto part = next_part(indices.subspan(done), dataset, executor_, recipe_);
    done += part.size();
    PackedStep packed = pack_step(dataset, part, plan.packing, mesh_.data.rank());
    samples.drop_from(packed, part, plan.packing);
    const std::vector<double> own = measure(packed);
    for (const Json& rank : mesh_.control.all_gather_object(pair_with_samples(packed, own))) {
      for (const Json& pair : rank) {
        const auto place = std::ranges::lower_bound(indices, pair[0].get<std::int64_t>()) - indices.begin();
        values[place] = pair[1];
      }
    }
  }
  return values;
}

std::vector<double> Predictor::losses(BadSamples& samples, std::span<const std::int64_t> indices) {
  return per_sample(samples, indices, "Computing losses", [&](const PackedStep& packed) {
    return executor_.evaluate(make_batches(packed, executor_)).sample_losses;
  });
}

std::vector<RowOutput> Predictor::reply_losses(const Dataset& dataset, std::span<const std::int64_t> indices) {
  std::vector<RowOutput> outputs;
  outputs.reserve(indices.size());
  while (outputs.size() < indices.size()) {
    report({"Computing losses", std::ssize(outputs), std::ssize(indices)});
    const GpuSection section(executor_.plan().device.backend.is_gpu);
    const std::vector<Example> examples =
        dataset.examples(next_part(indices.subspan(outputs.size()), dataset, executor_, recipe_));
    for (std::size_t i = 0; const std::vector<double>& log_probs : sequence_log_probs(examples, executor_)) {
      const Example& example = examples[i++];
      const bool is_pair = example.sequences.size() == 2;
      const bool is_good = !is_pair && is_rated_good(dataset, example.index);
      RowOutput& output = outputs.emplace_back();
      if (is_pair || is_good) {
        output.loss = -log_probs.front();
        output.tokens = count_targets(example.sequences.front());
      }
      if (!is_good) {
        output.rejected_loss = -log_probs.back();
        output.rejected_tokens = count_targets(example.sequences.back());
      }
    }
  }
  return outputs;
}

std::vector<RowOutput> Predictor::outputs(const EvalRows& rows, const TaughtBatches& teacher) {
  BadSamples samples(recipe_, rows.dataset, Split::kValidation, mesh_);
  std::vector<RowOutput> outputs(rows.starts.size());
  if (is_preference(recipe_.task)) {
    outputs = reply_losses(rows.dataset, rows.starts);
  } else if (row_kind(recipe_.task) != RowKind::kPrompts) {
    outputs = label_losses(samples, rows, teacher);
  }
  if (rows.kind == AnswerKind::kText) add_answers(rows, outputs);
  if (rows.kind == AnswerKind::kTranscript) add_transcripts(rows, outputs);
  if (rows.kind == AnswerKind::kClass) add_classes(samples, rows, outputs);
  return outputs;
}

std::vector<RowOutput> Predictor::label_losses(BadSamples& samples, const EvalRows& rows,
                                               const TaughtBatches& teacher) {
  const Dataset& dataset = rows.dataset;
  std::vector<std::int64_t> indices;
  std::vector<std::size_t> row_of;
  for (std::size_t row = 0; row < rows.starts.size(); ++row) {
    for (const std::int64_t i : samples_of_row(dataset, rows.starts[row])) {
      indices.push_back(i);
      row_of.push_back(row);
    }
  }
  const std::vector<double> sample_losses = losses(samples, indices);
  std::vector<RowOutput> outputs(rows.starts.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (samples.has_failed(indices[i])) continue;
    outputs[row_of[i]].loss += sample_losses[i];
    outputs[row_of[i]].tokens += dataset.supervised_tokens(indices[i]);
  }
  if (!teacher) return outputs;

  Recipe forward_kl = recipe_;
  forward_kl.objective.beta = 0;
  const std::unique_ptr<Objective> objective = make_distill(forward_kl);
  const std::vector<double> divergences = per_sample(
      samples, indices, "Comparing with the teacher",
      [&](const PackedStep& packed) { return executor_.evaluate(teacher(packed), *objective).sample_losses; });
  for (std::size_t i = 0; i < indices.size(); ++i) {
    RowOutput& output = outputs[row_of[i]];
    output.scores["teacher_kl"] += divergences[i] / static_cast<double>(output.tokens);
  }
  return outputs;
}

void Predictor::add_answers(const EvalRows& rows, std::span<RowOutput> outputs) {
  // Where the samples have replies, a prompt is as long as they are only if its row was truncated before its last one.
  const std::int64_t longest = rows.dataset.longest() - (row_kind(recipe_.task) == RowKind::kPrompts ? 0 : 1);
  std::vector<std::size_t> answerable;
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    const RowContent& content = rows.contents[row];
    // A reply that is rated bad is no reference.
    if (content.prompt_ids.empty() || !content.label.value_or(true)) continue;
    if (std::ssize(content.prompt_ids) <= longest) answerable.push_back(row);
  }
  const std::vector<std::int64_t> asked =
      evenly_spaced(std::ssize(answerable), scores_answers(recipe_) ? std::ssize(answerable) : kUnscoredAnswers);
  std::vector<std::vector<Token>> prompts;
  prompts.reserve(asked.size());
  for (const std::int64_t i : asked) prompts.push_back(rows.contents[answerable[i]].prompt_ids);
  for (std::size_t i = 0; const Reply& reply : answer(prompts, rows.max_new_tokens)) {
    const std::size_t row = answerable[asked[i++]];
    set_prediction(outputs[row], final_answer(reply.text, rows.contents[row].reference, recipe_), reply.finish_reason);
  }
}

void Predictor::add_transcripts(const EvalRows& rows, std::span<RowOutput> outputs) {
  std::vector<std::size_t> asked;
  std::vector<std::int64_t> clips;
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    if (outputs[row].tokens == 0) continue;
    asked.push_back(row);
    clips.push_back(rows.starts[row]);
  }
  for (std::size_t i = 0; Reply& reply : transcribe(rows.dataset, clips, rows.max_new_tokens)) {
    set_prediction(outputs[asked[i++]], std::move(reply.text), reply.finish_reason);
  }
}

void Predictor::add_classes(BadSamples& samples, const EvalRows& rows, std::span<RowOutput> outputs) {
  const std::vector<double> classes = per_sample(samples, rows.starts, "Classifying", [&](const PackedStep& packed) {
    std::vector<double> own;
    for (const Batch& batch : make_batches(packed, executor_)) {
      const Tensor logits = executor_.logits(batch);
      if (!logits.defined()) continue;
      const Tensor best = logits.cpu().argmax(1).to(at::kDouble);
      std::ranges::copy(std::span(best.data_ptr<double>(), best.numel()), std::back_inserter(own));
    }
    return own;
  });
  const std::vector<std::string> names = rows.dataset.class_names();
  for (std::size_t row = 0; row < outputs.size(); ++row) {
    if (!std::isnan(classes[row])) outputs[row].prediction = names.at(static_cast<std::size_t>(classes[row]));
  }
}

std::vector<Reply> Predictor::answer(std::span<const std::vector<Token>> prompts, std::int64_t max_new_tokens,
                                     const char* task) {
  return generate(prompts.size(), max_new_tokens, task,
                  [&](std::size_t i, const GenerateOptions& options) { return GenerateRequest{prompts[i], options}; });
}

std::vector<Reply> Predictor::transcribe(const Dataset& clips, std::span<const std::int64_t> indices,
                                         std::int64_t max_new_tokens) {
  return generate(indices.size(), max_new_tokens, "Transcribing", [&](std::size_t i, const GenerateOptions& options) {
    MicroBatch clip;
    clips.append_to(clip, indices[i]);
    return std::move(speech_requests(clip, options).front());
  });
}

std::vector<Reply> Predictor::generate(std::size_t count, std::int64_t max_new_tokens, const char* task,
                                       const RequestMaker& make_request, std::size_t group_size) {
  if (count == 0) return {};
  const TextFormat& text = model_.source.text();
  GenerateOptions options = greedy_options(model_.source.spec.decoder(), text, max_new_tokens);
  options.stop_tokens = model_.stop_tokens();
  const std::size_t ranks = mesh_.data.size();
  Json own = Json::array();
  const std::size_t turn = std::clamp<std::size_t>(count / ranks, 1, group_size);
  std::size_t next = mesh_.data.rank() * turn;
  const auto next_request = [&]() -> std::optional<GenerateRequest> {
    if (next >= count) return std::nullopt;
    GenerateRequest request = make_request(next, options);
    request.on_finish = [&own, place = next](const Reply& reply) {
      own.push_back({place, reply.ids, reply.text, reply.finish_reason, reply.stop_token.value_or(kNoLoss)});
    };
    if (++next % turn == 0) next += (ranks - 1) * turn;
    return request;
  };
  TextGenerator(executor_, text).run(next_request, [&] {
    // Other ranks are taken to be as far as this one.
    report({task, static_cast<std::int64_t>(std::min(count, own.size() * ranks)), static_cast<std::int64_t>(count)});
  });
  std::vector<Reply> replies(count);
  for (const Json& rank : mesh_.control.all_gather_object(mesh_.stage() == 0 ? own : Json::array())) {
    for (const Json& one : rank) {
      Reply& reply = replies[one[0].get<std::size_t>()] = {.ids = one[1], .text = one[2], .finish_reason = one[3]};
      if (one[4] != kNoLoss) reply.stop_token = one[4].get<Token>();
    }
  }
  return replies;
}

}  // namespace trainyard
