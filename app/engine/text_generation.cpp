#include "text_generation.h"

#include <fmt/format.h>

#include <array>
#include <random>

#include "base/error.h"
#include "base/format.h"
#include "modalities/traits.h"
#include "model/model_config.h"

namespace trainyard::engine {

SavedModel open_language_model(const Arguments& arguments, ProgressLine& line) {
  SavedModel model = open_model(arguments, line);
  if (!traits_of(model.recipe.task).has_tokens) {
    throw InputError(fmt::format("{} is an image model and cannot generate text. Use `trainyard classify {} IMAGE`.",
                                 arguments.subject, shell_quote(arguments.subject)));
  }
  return model;
}

Sampling sampling_of(const SavedModel& model) {
  const ModelConfig config("generation_config.json", model.source.generation_config);
  Sampling sampling{.repetition_penalty = config.number("repetition_penalty", 1)};
  if (sampling.repetition_penalty == 0) config.refuse("repetition_penalty", "Expected a number above 0.");
  if (!config.flag("do_sample", false)) return sampling;
  sampling.temperature = config.number("temperature", 1);
  sampling.top_k = static_cast<std::int64_t>(std::min(config.number("top_k", 50), 1e9));
  sampling.top_p = config.number("top_p", 1);
  return sampling;
}

GenerateOptions generate_options(const SavedModel& model, const Arguments& arguments, Sampling sampling) {
  // --top-k or --top-p would have no effect under greedy decoding.
  if ((arguments.top_k || arguments.top_p) && sampling.temperature == 0) sampling.temperature = 1;
  sampling = {.temperature = arguments.temperature.value_or(sampling.temperature),
              .top_k = arguments.top_k.value_or(sampling.top_k),
              .top_p = arguments.top_p.value_or(sampling.top_p),
              .repetition_penalty = arguments.repetition_penalty.value_or(sampling.repetition_penalty),
              .seed = static_cast<std::uint64_t>(arguments.seed.value_or(std::random_device()()))};

  const std::int64_t positions = model.source.spec.decoder().max_positions;
  if (arguments.context.value_or(0) > positions) {
    throw InputError(fmt::format("--context is {}, but this model has {} positions.", *arguments.context, positions));
  }
  GenerateOptions options{.max_new_tokens = arguments.max_new_tokens,
                          .context = arguments.context.value_or(positions),
                          .sampling = sampling,
                          .stop_tokens = model.stop_tokens(),
                          .stop_strings = arguments.stops};
  // The end of a turn may not be a single token, so it is also a stop string.
  options.stop_strings.push_back(model.source.text().end_of_turn());
  return options;
}

Json reply_fields(std::span<const Token> prompt, const Reply& reply, const Sampling& sampling) {
  constexpr std::array kFinishReasons = {"stop", "max_new_tokens", "context", "interrupted"};
  Json fields = {{"prompt_ids", prompt},
                 {"ids", reply.ids},
                 {"text", reply.text},
                 {"ending", kFinishReasons.at(static_cast<std::size_t>(reply.finish_reason))}};
  if (sampling.temperature > 0) fields.update({{"seed", sampling.seed}, {"probabilities", reply.probabilities}});
  return fields;
}

}  // namespace trainyard::engine
