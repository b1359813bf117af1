#pragma once

#include "nn/parts.h"

// The experts' load-balancing loss and their load, as docs/reference/experts.md defines them.

namespace trainyard {

/// A tally of one number: the samples' balance losses, times their supervised tokens.
constexpr const char* kBalanceLossTally = "balance_loss";
/// A tally of [layers, experts]: how many tokens chose each expert.
constexpr const char* kExpertLoadTally = "expert_load";

/// Adds this layer to the batch's tallies. Returns the router's `probabilities`, [tokens, experts], with a backward
/// pass that adds the balance loss's gradient.
Tensor with_balance_loss(const Tensor& probabilities, const Tensor& chosen, const LayerPass& pass);

}  // namespace trainyard
