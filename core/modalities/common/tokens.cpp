#include "modalities/common/tokens.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace trainyard {
namespace {

/// Returns the length of `bytes` without any incomplete UTF-8 character at the end.
std::size_t complete_utf8_length(const std::string& bytes) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, bytes.size()); ++back) {
    const auto byte = static_cast<unsigned char>(bytes[bytes.size() - back]);
    if (byte < 0x80) break;
    if (byte < 0xC0) continue;
    const std::size_t needed = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : 2;
    return needed > back ? bytes.size() - back : bytes.size();
  }
  return bytes.size();
}

}  // namespace

void check_context_length(const CheckContext& context, std::int64_t longest, const std::string& key) {
  const Decoder& decoder = context.model.decoder();
  if (longest > decoder.max_positions) {
    const std::string problem = fmt::format("{} has a sample of {} tokens, but the model has {} positions.", key,
                                            longest, decoder.max_positions);
    // RoPE extends past the trained context length; learned position embeddings do not.
    if (!decoder.names.embed_positions.empty()) {
      throw SettingError("data.max_length", fmt::format("{} Use {} or less.", problem, decoder.max_positions));
    }
    if (!decoder.limiting_field.empty()) {
      throw SettingError(
          "data.max_length",
          fmt::format("{} Beyond that length, {} in its config.json changes the computation in a way that "
                      "Trainyard does not support. Use {} or less, or disable that field.",
                      problem, decoder.limiting_field, decoder.max_positions));
    }
    context.notices.push_back(problem);
  }
}

std::vector<SamplePreview::Span> loss_spans(const TextFormat& format, const LabelledTokens& sample) {
  const auto has_loss = [&](std::size_t index) { return index > 0 && sample.labels[index] != kNoLoss; };
  std::vector<SamplePreview::Span> spans;
  for (std::size_t start = 0, end = 0; start < sample.input_ids.size(); start = end) {
    while (end < sample.input_ids.size() && has_loss(end) == has_loss(start)) ++end;
    spans.push_back({format.decode(std::span(sample.input_ids).subspan(start, end - start)), has_loss(start)});
  }
  return spans;
}

std::vector<std::string> token_pieces(const TextFormat& format, std::span<const Token> ids) {
  std::vector<std::string> pieces;
  std::string pending;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    pending += format.decode(ids.subspan(i, 1));
    const std::size_t whole = i + 1 == ids.size() ? pending.size() : complete_utf8_length(pending);
    pieces.push_back(pending.substr(0, whole));
    pending.erase(0, whole);
  }
  return pieces;
}

Json length_distribution(const Dataset& dataset) {
  return length_distribution(dataset.size(), dataset.longest(),
                             [&](std::int64_t index) { return dataset.length(index); });
}

Json length_distribution(std::int64_t count, std::int64_t longest,
                         const std::function<std::int64_t(std::int64_t)>& length_of) {
  constexpr std::int64_t kMaxBins = 40;
  const std::int64_t width = (longest + kMaxBins - 1) / kMaxBins;
  std::vector<std::int64_t> counts((longest + width - 1) / width);
  for (std::int64_t index = 0; index < count; ++index) ++counts.at((length_of(index) - 1) / width);
  return {{"lengths", {{"bin_width", width}, {"counts", counts}, {"longest", longest}}}};
}

}  // namespace trainyard
