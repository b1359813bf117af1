#include "audit/hardness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trainyard {
namespace {

/// Few enough to follow the fall of the loss in a run's first steps.
constexpr std::size_t kVisitsPerMedian = 32;
constexpr std::size_t kVisitsPerBlock = 256;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Calls `use(first, count)` on consecutive blocks of about `size` that cover `total`.
template <typename Use>
void for_each_block(std::size_t total, std::size_t size, const Use& use) {
  const std::size_t blocks = std::max<std::size_t>(total / size, 1);
  for (std::size_t i = 0; i < blocks; ++i) use(total * i / blocks, total * (i + 1) / blocks - total * i / blocks);
}

/// Subtracts the line that joins the medians of consecutive blocks.
std::vector<double> detrended(std::vector<double> values, std::size_t block) {
  std::vector<double> centres;
  std::vector<double> medians;
  for_each_block(values.size(), block, [&](std::size_t first, std::size_t count) {
    const auto part = std::span(values).subspan(first, count);
    centres.push_back(static_cast<double>(first) + static_cast<double>(count - 1) / 2);
    medians.push_back(median({part.begin(), part.end()}));
  });
  for (std::size_t i = 0, left = 0; i < values.size(); ++i) {
    const auto at = static_cast<double>(i);
    if (left + 2 < centres.size() && at > centres[left + 1]) ++left;
    const std::size_t right = std::min(left + 1, centres.size() - 1);
    const double along = right == left ? 0 : (at - centres[left]) / (centres[right] - centres[left]);
    values[i] -= std::lerp(medians[left], medians[right], std::clamp(along, 0.0, 1.0));
  }
  return values;
}

/// The least-squares slope of log loss on log length: near 1 for free text, and near 0 once fixed replies are learned.
double length_slope(std::span<const double> lengths, std::span<const double> losses) {
  constexpr double kMinSpread = 1e-9;
  const double centre = mean(lengths);
  double covariance = 0;
  double spread = 0;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    covariance += (lengths[i] - centre) * losses[i];
    spread += (lengths[i] - centre) * (lengths[i] - centre);
  }
  return spread < kMinSpread ? 0 : std::clamp(covariance / spread, 0.0, 1.0);
}

/// The log of each loss over the typical loss of its neighbours at its length.
std::vector<double> log_ratios(std::span<const SampleLoss> visits, std::size_t median_block, std::size_t slope_block,
                               double floor) {
  if (visits.empty()) return {};
  std::vector<double> losses(visits.size());
  std::vector<double> lengths(visits.size());
  for (std::size_t i = 0; i < visits.size(); ++i) {
    losses[i] = std::log(std::max(visits[i].loss, 0.0) + floor);
    lengths[i] = std::log(static_cast<double>(visits[i].tokens));
  }
  const std::vector<double> level = detrended(losses, median_block);
  const double typical_length = mean(lengths);
  for_each_block(visits.size(), slope_block, [&](std::size_t first, std::size_t count) {
    const double slope = length_slope(std::span(lengths).subspan(first, count), std::span(level).subspan(first, count));
    for (std::size_t i = first; i < first + count; ++i) losses[i] -= slope * (lengths[i] - typical_length);
  });
  return detrended(std::move(losses), median_block);
}

/// How much the rows differ. As a weight, it keeps the epochs after everything is memorised from diluting a score.
double spread_of(std::span<const double> ratios) {
  constexpr double kMinSpread = 1e-3;
  const double squares = std::inner_product(ratios.begin(), ratios.end(), ratios.begin(), 0.0);
  return kMinSpread + std::sqrt(squares / static_cast<double>(std::max<std::size_t>(ratios.size(), 1)));
}

}  // namespace

std::vector<std::optional<double>> hardness(std::int64_t samples, std::span<const SampleLoss> visits,
                                            std::span<const SampleLoss> last, double floor) {
  std::vector<double> sums(samples);
  std::vector<double> weights(samples);
  const std::vector<double> ratios = log_ratios(visits, kVisitsPerMedian, kVisitsPerBlock, floor);
  const auto add = [&](const SampleLoss& visit, double ratio, double weight) {
    sums[visit.sample] += weight * ratio;
    weights[visit.sample] += weight;
  };
  for_each_block(visits.size(), kVisitsPerBlock, [&](std::size_t first, std::size_t count) {
    const double spread = spread_of(std::span(ratios).subspan(first, count));
    for (std::size_t i = first; i < first + count; ++i) {
      // Early visits count less: until the model has learned the task, every label surprises it.
      add(visits[i], ratios[i], spread * static_cast<double>(i + 1) / static_cast<double>(visits.size()));
    }
  });
  // The checkpoint's loss counts as one more visit, at the end of the run.
  const std::vector<double> last_ratios = log_ratios(last, last.size(), last.size(), floor);
  const double last_spread = spread_of(last_ratios);
  for (std::size_t i = 0; i < last.size(); ++i) add(last[i], last_ratios[i], last_spread);

  std::vector<std::optional<double>> scores(samples);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    if (weights[sample] > 0) scores[sample] = std::exp(sums[sample] / weights[sample]);
  }
  return scores;
}

double suspect_threshold(std::span<const std::optional<double>> scores) {
  constexpr double kMinRatio = 1.5;
  constexpr double kDeviations = 3;
  constexpr double kDeviationsPerMad = 1.4826;
  std::vector<double> logs;
  for (const std::optional<double>& score : scores) {
    if (score) logs.push_back(std::log(*score));
  }
  if (logs.empty()) return kMinRatio;
  const double centre = median(logs);
  for (double& value : logs) value = std::abs(value - centre);
  return std::max(kMinRatio, std::exp(centre + kDeviations * kDeviationsPerMad * median(std::move(logs))));
}

}  // namespace trainyard
