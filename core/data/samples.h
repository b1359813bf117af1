#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "image/image_format.h"

namespace trainyard {

/// Samples laid end to end with no padding, as rows: a token is a row, and so is an image. It may hold none.
struct MicroBatch {
  std::vector<std::int64_t> samples;  ///< Their indices in the dataset.
  std::vector<std::int64_t> lengths;  ///< One a sample, in rows.

  // What the model reads. Each kind of sample fills its own.
  std::vector<std::int64_t> ids;        ///< One a token.
  std::vector<std::int64_t> positions;  ///< One a token, from 0 in each sample.
  Pixels pixels;
  std::vector<float> features;             ///< Each clip's rows, one clip after another.
  std::vector<std::int64_t> feature_rows;  ///< One a clip. Its sample begins with its audio's tokens, whose ids are 0.

  // One entry for each thing to predict, in order.
  std::vector<std::int64_t> loss_rows;     ///< The row whose output predicts it.
  std::vector<std::int64_t> targets;       ///< Its token id or class.
  std::vector<std::int64_t> loss_samples;  ///< Its sample, as an index into `samples`.
};

struct SampleTotals {
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t longest = 0;
};

/// What ordering, packing and planning need of any kind of data. To them an image is one supervised token.
class Samples {
 public:
  virtual ~Samples() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  [[nodiscard]] virtual std::int64_t length(std::int64_t index) const = 0;
  [[nodiscard]] virtual std::int64_t supervised_tokens(std::int64_t index) const = 0;
  /// How many frames an audio encoder makes of it.
  [[nodiscard]] virtual std::int64_t frames(std::int64_t /*index*/) const { return 0; }
  [[nodiscard]] virtual std::int64_t total_tokens() const = 0;
  [[nodiscard]] virtual std::int64_t longest() const = 0;
  [[nodiscard]] virtual std::string fingerprint() const = 0;
  /// Of those among them that have these totals.
  [[nodiscard]] virtual std::string summary(const SampleTotals& totals) const = 0;
  /// For each shard, the number of samples up to its last. Empty where any order is read as fast.
  [[nodiscard]] virtual std::vector<std::int64_t> shard_ends() const { return {}; }
  /// Whether append_to decodes a file, and so is slow and may throw InputError.
  [[nodiscard]] virtual bool decodes() const { return false; }

  /// Adds a sample's inputs and targets. The caller then lists it in `samples` and `lengths`.
  virtual void append_to(MicroBatch& batch, std::int64_t index) const = 0;
};

}  // namespace trainyard
