#include "data/source_losses.h"

namespace trainyard {

void SourceLosses::add(const PackedStep& step, std::span<const double> sample_losses) {
  if (sample_losses.empty()) return;
  auto loss = sample_losses.begin();
  for (const MicroBatch& batch : step.micro_batches) {
    for (const std::int64_t index : batch.samples) {
      SourceLoss& sum = sums_[dataset_.source_of(index)];
      sum.loss += *loss++;
      ++sum.samples;
      sum.supervised_tokens += dataset_.supervised_tokens(index);
    }
  }
}

Json SourceLosses::sums() const {
  Json json = Json::array();
  for (const SourceLoss& sum : sums_) json.push_back({sum.loss, sum.samples, sum.supervised_tokens});
  return json;
}

std::vector<SourceLoss> SourceLosses::means(const std::vector<Json>& ranks) const {
  if (sums_.size() == 1) return {};
  std::vector<SourceLoss> result;
  for (std::size_t source = 0; source < sums_.size(); ++source) {
    SourceLoss total{dataset_.sources()[source].name};
    for (const Json& rank : ranks) {
      total.loss += rank[source][0].get<double>();
      total.samples += rank[source][1].get<std::int64_t>();
      total.supervised_tokens += rank[source][2].get<std::int64_t>();
    }
    if (total.samples == 0) continue;
    total.loss /= static_cast<double>(total.supervised_tokens);
    result.push_back(std::move(total));
  }
  return result;
}

}  // namespace trainyard
