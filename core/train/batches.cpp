#include "train/batches.h"

namespace trainyard {

Json pair_with_samples(const PackedStep& packed, std::span<const double> values) {
  Json pairs = Json::array();
  for (const MicroBatch& batch : packed.micro_batches) {
    for (const std::int64_t index : batch.samples) {
      if (pairs.size() < values.size()) pairs.push_back({index, values[pairs.size()]});
    }
  }
  return pairs;
}

std::vector<Batch> make_batches(const PackedStep& packed, const Executor& executor,
                                std::optional<RandomKey> dropout_key) {
  const Plan& plan = executor.plan();
  std::vector<Batch> batches;
  batches.reserve(packed.micro_batches.size());
  for (const MicroBatch& tokens : packed.micro_batches) {
    batches.push_back(make_batch(tokens, plan.model, plan.precision, executor.mesh().device, dropout_key));
  }
  return batches;
}

std::vector<Batch> make_shared_batches(const PackedStep& packed, const Executor& executor) {
  const Plan& plan = executor.plan();
  std::vector<Batch> batches;
  batches.reserve(packed.micro_batches.size());
  for (const MicroBatch& tokens : packed.micro_batches) {
    batches.push_back(make_shared_batch(tokens, plan.model, plan.precision, executor.mesh().device));
  }
  return batches;
}

std::vector<std::vector<double>> sequence_log_probs(std::span<const Example> examples, Executor& executor) {
  if (examples.empty()) return {};
  const Mesh& mesh = executor.mesh();
  std::vector<std::size_t> places;
  const PackedStep packed = pack_examples(examples, executor.plan().packing, mesh.data.rank(), &places);
  const Score score = executor.evaluate(make_shared_batches(packed, executor));
  const std::size_t sequences = examples.front().sequences.size();
  std::vector<std::vector<double>> log_probs(examples.size());
  for (const Json& rank : mesh.control.all_gather_object({{"places", places}, {"losses", score.sample_losses}})) {
    for (std::size_t i = 0; const Json& loss : rank["losses"]) {
      log_probs[rank["places"][i++ / sequences].get<std::size_t>()].push_back(-loss.get<double>());
    }
  }
  return log_probs;
}

}  // namespace trainyard
