#include "train/expert_metrics.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "nn/expert_balance.h"

namespace trainyard {

void add_expert_tallies(Json& own, const Score& score, const ModelSpec& model) {
  if (!score.tallies.contains(kExpertLoadTally)) return;
  const std::span<const double> load = score.tallies.at(kExpertLoadTally);
  const std::size_t layers = model.decoder().layers.size();
  const std::size_t experts = load.size() / layers;
  own[kBalanceLossTally] = score.tallies.at(kBalanceLossTally).front();
  for (std::size_t layer = 0; layer < layers; ++layer) {
    const std::span<const double> counts = load.subspan(layer * experts, experts);
    if (std::ranges::max(counts) == 0) continue;
    // As integers, counts below 65,536 are sent in one to three bytes.
    own[kExpertLoadTally].push_back(Json::array({layer, std::vector<std::int64_t>(counts.begin(), counts.end())}));
  }
}

void set_expert_metrics(MetricsRow& row, const std::vector<Json>& ranks, std::int64_t supervised_tokens) {
  double balance_loss = 0;
  std::map<std::size_t, std::vector<double>> layers;
  for (const Json& rank : ranks) {
    if (!rank.contains(kExpertLoadTally)) continue;
    balance_loss += rank[kBalanceLossTally].get<double>();
    for (const Json& layer : rank[kExpertLoadTally]) {
      const Json& counts = layer[1];
      std::vector<double>& load = layers.try_emplace(layer[0].get<std::size_t>(), counts.size()).first->second;
      for (std::size_t expert = 0; expert < load.size(); ++expert) load[expert] += counts[expert].get<double>();
    }
  }
  if (layers.empty()) return;

  double busiest = 0;
  double idle = 0;
  for (const auto& [layer, load] : layers) {
    const auto experts = static_cast<double>(load.size());
    busiest += std::ranges::max(load) * experts / std::reduce(load.begin(), load.end());
    idle += static_cast<double>(std::ranges::count(load, 0)) / experts;
  }
  row.set("balance_loss", balance_loss / static_cast<double>(supervised_tokens));
  // The worst layer would say nothing: a pretrained model can have an expert that every token chooses.
  row.set("expert_load", busiest / static_cast<double>(layers.size()));
  row.set("idle_experts", idle / static_cast<double>(layers.size()));
}

}  // namespace trainyard
