#pragma once

#include "job/job.h"

// The settings that a recipe leaves at `auto` follow from the data and the model, and never from the layout. Each
// choice goes into the job's recipe, and its reason into Job::defaults.

namespace trainyard {

/// Before the data is loaded: the maximum lengths, the chat template and its date. Throws InputError.
void choose_data_defaults(Job& job, const ProgressSink& progress);

/// After that: the batch size, the warm-up and the learning rate.
void choose_training_defaults(Job& job);

}  // namespace trainyard
