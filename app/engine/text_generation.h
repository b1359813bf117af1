#pragma once

#include "infer/generate.h"
#include "open_model.h"

// Code shared by the `generate` and `chat` commands.

namespace trainyard::engine {

/// Throws InputError for an image model.
SavedModel open_language_model(const Arguments& arguments, ProgressLine& line);

/// Returns the sampling parameters of the model's generation_config.json, with transformers' defaults.
Sampling sampling_of(const SavedModel& model);

/// Overrides `sampling` with the command's flags, and adds the model's stop tokens. Throws InputError.
GenerateOptions generate_options(const SavedModel& model, const Arguments& arguments, Sampling sampling);

/// Returns the fields that --json prints.
Json reply_fields(std::span<const Token> prompt, const Reply& reply, const Sampling& sampling);

}  // namespace trainyard::engine
