#include "schedule/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/failure_words.h"

namespace trainyard {
namespace {

constexpr std::size_t kFirstSteps = 10;
constexpr std::size_t kRecentSteps = 5;

double mean_of(const std::vector<double>& losses) {
  return losses.empty() ? 0 : std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

/// The margin is for a loss that began near 0, which any hard batch doubles.
double limit_above(double start) { return std::max(2 * start, start + 3); }

std::string describe(const char* quantity, std::int64_t step, double loss, const std::vector<double>& first) {
  return fmt::format("The run {}: its {} was {} at step {}{}.", failure_words::kDiverged, quantity,
                     std::isfinite(loss) ? fmt::format("{:.4g}", loss) : failure_words::kNotFinite, step,
                     first.empty() ? "" : fmt::format(", and its loss began at {:.4g}", mean_of(first)));
}

}  // namespace

void LossWatch::note_step(std::int64_t step, double loss) {
  const bool is_finite = std::isfinite(loss);
  if (is_finite && first.size() < kFirstSteps && (first.empty() || loss <= limit_above(first.front()))) {
    first.push_back(loss);
  }
  const double limit = limit_above(mean_of(first));
  // fp16 skips a step that overflows, so one such step is not enough.
  recent.push_back(is_finite ? loss : 2 * limit);
  if (recent.size() > kRecentSteps) recent.erase(recent.begin());

  if (mean_of(recent) <= limit) {
    divergence.clear();
  } else if (recent.back() > limit) {
    divergence = describe("loss", step, loss, first);
  }
}

void LossWatch::note_validation(std::int64_t step, double loss) {
  // Overfitting, or harder rows than the training data has, can take it past the training loss's limit.
  constexpr double kAllowance = 10;
  if (!has_diverged() && !first.empty() && loss > kAllowance * limit_above(mean_of(first))) {
    divergence = describe("validation loss", step, loss, first);
  }
}

}  // namespace trainyard
