#include "train/score_sums.h"

namespace trainyard {

double sum_over_ranks(const std::vector<Json>& ranks, const char* key) {
  double sum = 0;
  for (const Json& rank : ranks) sum += rank[key].get<double>();
  return sum;
}

void ScoreSums::add(const PackedStep& step, const Score& score, double denominator) {
  loss_ += score.loss;
  for (const auto& [name, sum] : score.metrics) metrics_[name] += sum;
  samples_ += step.samples;
  tokens_ += step.tokens;
  denominator_ += denominator;
  // Only the last pipeline stage computes losses.
  if (score.sample_losses.empty()) return;
  auto loss = score.sample_losses.begin();
  for (const MicroBatch& batch : step.micro_batches) {
    for (const std::int64_t index : batch.samples) {
      SourceLoss& sum = sources_[dataset_.source_of(index)];
      sum.loss += *loss++;
      ++sum.samples;
      sum.supervised_tokens += dataset_.supervised_tokens(index);
    }
  }
}

Json ScoreSums::to_json() const {
  Json sources = Json::array();
  for (const SourceLoss& sum : sources_) sources.push_back({sum.loss, sum.samples, sum.supervised_tokens});
  return {{"loss", loss_}, {"metrics", metrics_}, {"sources", sources}};
}

MetricsRow ScoreSums::mean_over(const std::vector<Json>& ranks) const {
  MetricsRow row{.loss = sum_over_ranks(ranks, "loss") / denominator_,
                 .samples = samples_,
                 .tokens = tokens_,
                 .sources = source_means(ranks)};
  MetricSums metrics;
  for (const Json& rank : ranks) {
    for (const auto& [name, sum] : rank["metrics"].items()) metrics[name] += sum.get<double>();
  }
  objective_.add_metrics(row, metrics, denominator_);
  return row;
}

std::vector<SourceLoss> ScoreSums::source_means(const std::vector<Json>& ranks) const {
  if (sources_.size() == 1) return {};
  std::vector<SourceLoss> means;
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    SourceLoss total{dataset_.sources()[source].name};
    for (const Json& rank : ranks) {
      const Json& sums = rank["sources"][source];
      total.loss += sums[0].get<double>();
      total.samples += sums[1].get<std::int64_t>();
      total.supervised_tokens += sums[2].get<std::int64_t>();
    }
    // Prompts have no supervised tokens, and no loss of their own.
    if (total.supervised_tokens == 0) continue;
    total.loss /= static_cast<double>(objective_.averages_tokens() ? total.supervised_tokens : total.samples);
    means.push_back(std::move(total));
  }
  return means;
}

}  // namespace trainyard
