#pragma once

#include "job/job.h"

namespace trainyard {

/// A base model may have rows for chat tokens that it never trained, and adapters elsewhere cannot make up for them.
/// If the job's data uses added tokens whose rows are like that and would stay frozen, this adds the embedding or the
/// head to LoRA's targets, in the model and in the recipe, and says why in a notice. Returns whether it did. It does
/// nothing while the weights are not at hand, or for a run that has begun.
bool adapt_untrained_tokens(Job& job);

}  // namespace trainyard
