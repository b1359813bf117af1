#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/example.h"

namespace trainyard {

/// Samples concatenated without padding. A "row" is one token, or one image. A micro-batch may be empty.
struct MicroBatch {
  std::vector<std::int64_t> samples;  ///< Dataset indices.
  std::vector<std::int64_t> lengths;  ///< Rows per sequence. A sample is one sequence, or two if it is a pair.
  Columns columns;

  // The model's inputs. Each modality fills only the ones that it uses.
  std::vector<std::int64_t> ids;           ///< One per token.
  std::vector<std::int64_t> positions;     ///< One per token, from 0 in each sequence.
  std::vector<std::uint8_t> pixels;        ///< Grayscale images, concatenated.
  std::vector<float> features;             ///< The clips' feature rows, concatenated.
  std::vector<std::int64_t> feature_rows;  ///< Per clip. A clip's sample starts with placeholder audio tokens of id 0.

  // One entry per prediction target, in order.
  std::vector<std::int64_t> loss_rows;     ///< The row whose output predicts the target.
  std::vector<std::int64_t> targets;       ///< A token id or a class id.
  std::vector<std::int64_t> loss_samples;  ///< The target's sequence, as an index into `lengths`.

  /// Appends a sequence's length, tokens and targets.
  void append_sequence(std::span<const Token> input_ids, std::span<const Token> labels);
  /// Appends everything of an example but its index.
  void append_example(const Example& example);
};

struct SampleTotals {
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  std::int64_t longest = 0;
};

/// What sampling, packing and planning need from any modality. An image counts as one supervised token.
class Samples {
 public:
  virtual ~Samples() = default;

  [[nodiscard]] virtual std::int64_t size() const = 0;
  /// Over all of the sample's sequences.
  [[nodiscard]] virtual std::int64_t length(std::int64_t index) const = 0;
  [[nodiscard]] virtual std::int64_t supervised_tokens(std::int64_t index) const = 0;
  /// The number of frames that an audio encoder outputs for the sample.
  [[nodiscard]] virtual std::int64_t frames(std::int64_t /*index*/) const { return 0; }
  [[nodiscard]] virtual std::int64_t total_tokens() const = 0;
  [[nodiscard]] virtual std::int64_t longest() const = 0;
  [[nodiscard]] virtual std::string fingerprint() const = 0;
  /// Describes a subset of the samples with these totals, for the user.
  [[nodiscard]] virtual std::string summary(const SampleTotals& totals) const = 0;
  /// The cumulative sample count after each shard. Empty if random access is as fast as sequential access.
  [[nodiscard]] virtual std::vector<std::int64_t> shard_ends() const { return {}; }
  /// The text that generated output is scored against, such as a clip's transcript. Empty if there is none.
  [[nodiscard]] virtual std::string reference_text(std::int64_t /*index*/) const { return {}; }
  /// The prompt as a reward program receives it. Only rows of prompts keep it.
  [[nodiscard]] virtual std::string prompt_text(std::int64_t /*index*/) const { return {}; }
  /// Only text samples are examples. A row of prompts is one sequence without labels.
  [[nodiscard]] virtual Example example(std::int64_t index) const;
  /// The class of each target id. Empty where the targets are tokens.
  [[nodiscard]] virtual std::vector<std::string> class_names() const { return {}; }
  /// The host memory that the samples occupy on each rank. 0 for memory-mapped samples.
  [[nodiscard]] virtual std::int64_t resident_bytes() const { return 0; }
  /// Whether append_to decodes a file, and so is slow and may throw InputError.
  [[nodiscard]] virtual bool decodes() const { return false; }

  /// Appends a sample's lengths, inputs and targets. The caller then appends to `samples`.
  virtual void append_to(MicroBatch& batch, std::int64_t index) const = 0;
};

}  // namespace trainyard
