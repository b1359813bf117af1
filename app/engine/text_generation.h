#pragma once

#include "infer/generate.h"
#include "open_model.h"

// What `generate` and `chat` share.

namespace trainyard::engine {

/// Throws InputError for an image model.
SavedModel open_language_model(const Arguments& arguments, ProgressLine& line);

/// What the model's generation_config.json asks for, with transformers' defaults for the rest.
Sampling sampling_of(const SavedModel& model);

/// The flags over `sampling`, with the model's stops. Throws InputError.
GenerateOptions generate_options(const SavedModel& model, const Arguments& arguments, Sampling sampling);

/// As --json prints it.
Json reply_fields(std::span<const Token> prompt, const Reply& reply, const Sampling& sampling);

}  // namespace trainyard::engine
