#include "schedule/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace trainyard {
namespace {

constexpr std::size_t kFirstSteps = 10;
constexpr std::size_t kRecentSteps = 5;

double mean_of(const std::vector<double>& losses) {
  return losses.empty() ? 0 : std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

/// The absolute margin covers a loss that starts near 0, which any hard batch would double.
double threshold_for(double start) { return std::max(2 * start, start + 3); }

std::string describe(const char* quantity, std::int64_t step, double loss, const std::vector<double>& first) {
  return fmt::format("The run diverged: its {} was {} at step {}{}.", quantity,
                     std::isfinite(loss) ? fmt::format("{:.4g}", loss) : "not finite", step,
                     first.empty() ? "" : fmt::format(", and its loss began at {:.4g}", mean_of(first)));
}

}  // namespace

void DivergenceDetector::record_step(std::int64_t step, double loss) {
  const bool is_finite = std::isfinite(loss);
  if (is_finite && first.size() < kFirstSteps && (first.empty() || loss <= threshold_for(first.front()))) {
    first.push_back(loss);
  }
  const double threshold = threshold_for(mean_of(first));
  // fp16 skips a step that overflows, so a single non-finite loss must not count as divergence.
  recent.push_back(is_finite ? loss : 2 * threshold);
  if (recent.size() > kRecentSteps) recent.erase(recent.begin());

  if (mean_of(recent) <= threshold) {
    divergence.clear();
  } else if (recent.back() > threshold) {
    divergence = describe("loss", step, loss, first);
  }
}

void DivergenceDetector::record_validation(std::int64_t step, double loss) {
  // Overfitting or a harder validation set can push the validation loss past the training loss's threshold.
  constexpr double kAllowance = 10;
  if (!has_diverged() && !first.empty() && loss > kAllowance * threshold_for(mean_of(first))) {
    divergence = describe("validation loss", step, loss, first);
  }
}

}  // namespace trainyard
