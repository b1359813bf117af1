#pragma once

#include "job/job.h"

// Resolves the `auto` settings that depend on the data or the model. They never depend on the parallel layout. Each
// value is written to the job's recipe, and its reason to Job::defaults. A default that depends only on other settings
// is a `default_rule` in its row of the table (recipe/table.h).

namespace trainyard {

/// Call before loading the data. Applies the rows' default rules, and chooses the max sequence length, the chat
/// template and its date. Throws InputError.
void choose_data_defaults(Job& job, const ProgressSink& progress);

/// Call after loading the data. Chooses the batch size, the warmup steps and the learning rate.
void choose_training_defaults(Job& job);

}  // namespace trainyard
