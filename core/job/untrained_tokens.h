#pragma once

#include "job/job.h"

namespace trainyard {

/// A base model may have untrained embedding rows for its chat tokens, which LoRA on other layers cannot compensate
/// for. If the data uses such tokens and their rows would stay frozen, this adds the embedding or LM head to the LoRA
/// targets of the model and the recipe, with a notice. Returns whether it did. Does nothing until the weights are
/// downloaded, or for a run that has already started.
bool adapt_untrained_tokens(Job& job);

}  // namespace trainyard
