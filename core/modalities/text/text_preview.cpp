#include <fmt/format.h>

#include "modalities/common/tokens.h"
#include "modalities/text/text_modality.h"
#include "modalities/text/text_samples.h"

// TextModality's samples as `trainyard preview` shows them.

namespace trainyard {
namespace {

Example example_of(const Dataset& dataset, std::int64_t index) {
  return dataset.as<TextSamples>().example(dataset.stored_index(index));
}

bool is_good(const Example& example) { return example.columns.at(kLabelColumn).front() != 0; }

/// Returns the fields of the one sequence, or those of a pair's two under their names.
template <typename Describe>
Json each_sequence(const Example& example, const Describe& fields_of) {
  if (example.sequences.size() == 1) return fields_of(example.sequences.front());
  return {{"chosen", fields_of(example.sequences.front())}, {"rejected", fields_of(example.sequences.back())}};
}

SamplePreview preview_pair(const TextFormat& format, const Example& pair) {
  const LabelledTokens& chosen = pair.sequences.front();
  const LabelledTokens& rejected = pair.sequences.back();
  SamplePreview preview{
      fmt::format("a prompt of {} tokens; the loss is on the {} chosen and {} rejected between ⟦ and ⟧",
                  prompt_length(chosen), count_targets(chosen), count_targets(rejected))};
  for (const auto& [title, tokens] : {std::pair("Chosen", &chosen), std::pair("Rejected", &rejected)}) {
    // The first span is the prompt.
    const std::vector<SamplePreview::Span> spans = loss_spans(format, *tokens);
    preview.spans = {spans.front()};
    preview.parts.push_back({title, {spans.begin() + 1, spans.end()}});
  }
  return preview;
}

}  // namespace

SamplePreview TextModality::preview(const Dataset& dataset, std::int64_t index) const {
  const RowKind kind = dataset.as<TextSamples>().kind();
  const Example example = example_of(dataset, index);
  if (kind == RowKind::kPairs) return preview_pair(format(), example);
  SamplePreview preview{.spans = loss_spans(format(), example.sequences.front())};
  if (kind == RowKind::kPrompts) {
    preview.heading =
        fmt::format("a prompt of {} tokens; the loss is on the answers that the model samples", example.tokens());
    if (std::string reference = dataset.reference_text(index); !reference.empty()) {
      preview.parts.push_back({"Reference", {{.text = std::move(reference)}}});
    }
    return preview;
  }
  const char* rating = kind != RowKind::kRatedReplies ? "" : is_good(example) ? "rated good; " : "rated bad; ";
  preview.heading = fmt::format("{}{} tokens; the loss is on the {} between ⟦ and ⟧", rating, example.tokens(),
                                example.supervised_tokens());
  return preview;
}

Json TextModality::sample_json(const Dataset& dataset, std::int64_t index) const {
  const RowKind kind = dataset.as<TextSamples>().kind();
  const Example example = example_of(dataset, index);
  Json json = each_sequence(example, [](const LabelledTokens& tokens) -> Json {
    return {{"input_ids", tokens.input_ids}, {"labels", tokens.labels}};
  });
  if (kind == RowKind::kRatedReplies) json["label"] = is_good(example);
  if (kind == RowKind::kPrompts) json["reference"] = dataset.reference_text(index);
  return json;
}

Json TextModality::sample_details(const Dataset& dataset, std::int64_t index) const {
  return each_sequence(example_of(dataset, index), [&](const LabelledTokens& tokens) -> Json {
    return {{"pieces", token_pieces(format(), tokens.input_ids)}};
  });
}

}  // namespace trainyard
