#pragma once

#include <cstdint>
#include <vector>

namespace trainyard {

/// A token id.
using Token = std::int32_t;

/// The label of a position that is masked out of the loss: PyTorch's ignore_index.
constexpr Token kNoLoss = -100;

/// Token ids and their labels. As in transformers, `labels` is unshifted: position i holds input_ids[i] or kNoLoss.
struct LabelledTokens {
  std::vector<Token> input_ids;
  std::vector<Token> labels;

  void append(Token id, bool supervised) {
    input_ids.push_back(id);
    labels.push_back(supervised ? id : kNoLoss);
  }
};

}  // namespace trainyard
