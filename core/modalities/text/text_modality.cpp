#include "modalities/text/text_modality.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "modalities/common/tokens.h"
#include "modalities/text/prompts.h"
#include "modalities/text/shared_rows.h"
#include "modalities/text/text_samples.h"

namespace trainyard {
namespace {

/// Empty if it cannot be determined: the windows held out from pretraining do not correspond to rows.
std::optional<RowTally> shared_rows(const Recipe& recipe, const Dataset& train,
                                    const std::optional<Dataset>& validation) {
  if (!validation || (train.is_part() && recipe.task == Task::kPretrain)) return std::nullopt;
  return find_shared_rows(train, *validation);
}

std::int64_t sequence_length(const Dataset& dataset, std::int64_t index) {
  return dataset.as<TextSamples>().longest_sequence(dataset.stored_index(index));
}

std::int64_t longest_sequence(const Dataset& dataset) {
  if (dataset.as<TextSamples>().kind() != RowKind::kPairs) return dataset.longest();
  std::int64_t longest = 0;
  for (std::int64_t index = 0; index < dataset.size(); ++index) {
    longest = std::max(longest, sequence_length(dataset, index));
  }
  return longest;
}

}  // namespace

void TextModality::check_recipe(const CheckContext& context) const {
  if (context.recipe.task == Task::kImage) {
    throw SettingError(
        "model.source",
        fmt::format("{} is a language model, but the task is image. Use preset:alexnet, or an export of an image run.",
                    context.model_name));
  }
}

void TextModality::check_dataset(const CheckContext& context, const Dataset& dataset, const std::string& key) const {
  const auto& samples = dataset.as<TextSamples>();
  const Decoder& decoder = context.model.decoder();
  if (samples.largest_token() >= decoder.vocab_size) {
    const SampleOrigin row = samples.largest_token_origin();
    throw SettingError(
        key,
        fmt::format("{}:{} holds the token id {}, but the model knows only {} tokens. Use the model's own tokenizer.",
                    row.file, row.line, samples.largest_token(), decoder.vocab_size));
  }
  if (samples.kind() == RowKind::kPrompts && dataset.longest() >= decoder.max_positions) {
    throw SettingError(
        "data.max_length",
        fmt::format("{0} has a prompt of {1} tokens, but the model generates only within {2}. Use {2} or "
                    "less, which leaves such prompts out.",
                    key, dataset.longest(), decoder.max_positions));
  }
  check_context_length(context, longest_sequence(dataset), key);
}

void TextModality::check_splits(const CheckContext& context, const Dataset& train,
                                const std::optional<Dataset>& validation) const {
  if (const auto shared = shared_rows(context.recipe, train, validation); shared && shared->count > 0) {
    context.notices.push_back(
        fmt::format("{} validation {} also in the training data, so the validation loss will look too good: {}.",
                    shared->count, shared->count == 1 ? "row is" : "rows are", shared->places()));
  }
  if (const Recipe& recipe = context.recipe; has_chat_rows(recipe.task) && !recipe.data.system.empty()) {
    if (train.report().chats == 0)
      context.notices.emplace_back("data.system is not trained on, since no row is a chat.");
    if (recipe.model.chat_template == "pai") context.notices.emplace_back("model.template pai ignores data.system.");
  }
  for (const std::string& prompt : context.recipe.generate.prompts) {
    const auto problem = prompt_problem(encode_task_prompt(format(), context.recipe, prompt), context.model.decoder());
    if (problem) throw SettingError("generate.prompts", *problem);
  }
  if (context.model.decoder().attention_dropout > 0) {
    context.notices.emplace_back(
        "The model's attention dropout is disabled, so that every parallel layout gives the same gradient.");
  }
}

void TextModality::check_lost_rows(const DataSettings& data, const RowReport& rows,
                                   const std::function<bool(const char*)>& is_stated) const {
  const auto places = [&](const RowTally& tally) {
    return fmt::format("{} of {} rows ({})", tally.count, rows.read - rows.held_out.count, tally.places());
  };
  const std::int64_t cut = rows.cut.count;
  if (!is_stated("data.max_length") && data.on_long_row == LongRowPolicy::kCut &&
      is_many_rows(cut + rows.dropped.count, rows)) {
    throw SettingError(
        "data.max_length",
        cut > rows.dropped.count
            ? fmt::format("{} are longer than the model's {} tokens, and would lose their end. Shorten them, or set "
                          "data.on_long_row=drop to leave them out, or data.max_length={} to truncate them.",
                          places(rows.cut), data.max_length, data.max_length)
            : fmt::format(
                  "{} have nothing to learn in their first {} tokens, and would be left out. Raise this setting, "
                  "shorten them, or set data.on_long_row=drop.",
                  places(rows.dropped), data.max_length));
  }
  if (!is_stated("data.max_length") && data.on_long_row == LongRowPolicy::kCut &&
      is_many_rows(rows.long_prompts.count, rows)) {
    throw SettingError("data.max_length",
                       fmt::format("{} leave no room for an answer within the model's {} tokens. Shorten them, or set "
                                   "data.on_long_row=drop to leave them out.",
                                   places(rows.long_prompts), data.max_length));
  }
  // Without chats, these rows are empty texts and nothing is lost.
  if (rows.chats > 0 && data.on_bad_row == BadRowPolicy::kError && is_many_rows(rows.label_free.count, rows)) {
    throw SettingError(
        "data.train",
        fmt::format("{} have no assistant reply to learn. Correct them, or set data.on_bad_row=skip to leave them out.",
                    places(rows.label_free)));
  }
}

Json TextModality::row_reports(const Recipe& recipe, const Dataset& train,
                               const std::optional<Dataset>& validation) const {
  Json json = {{"train", to_json(train.report())}};
  if (!recipe.data.validation.empty()) json["validation"] = to_json(validation->report());
  if (const auto shared = shared_rows(recipe, train, validation)) json["shared"] = to_json(*shared);
  return json;
}

Json TextModality::distribution(const Dataset& dataset) const {
  return length_distribution(dataset.size(), longest_sequence(dataset),
                             [&](std::int64_t index) { return sequence_length(dataset, index); });
}

}  // namespace trainyard
