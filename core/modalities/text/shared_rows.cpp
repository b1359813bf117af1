#include "modalities/text/shared_rows.h"

#include <fmt/format.h>

#include <unordered_map>

#include "modalities/text/text_samples.h"

namespace trainyard {
namespace {

template <typename Visit>
void for_each_row(const Dataset& dataset, const Visit& visit) {
  const auto& samples = dataset.as<TextSamples>();
  const std::span<const RowRecord> rows = samples.rows();
  if (samples.has_windows()) {
    for (const RowRecord& row : rows) visit(row);
  } else {
    for (std::int64_t index = 0; index < dataset.size(); ++index) {
      if (const RowRecord& row = rows[dataset.stored_index(index)]; row.continues == 0) visit(row);
    }
  }
}

Json search(const Dataset& train, const Dataset& validation) {
  std::unordered_map<std::uint64_t, bool> is_trained;
  for_each_row(validation, [&](const RowRecord& row) { is_trained[row.hash] = false; });
  for_each_row(train, [&](const RowRecord& row) {
    if (const auto found = is_trained.find(row.hash); found != is_trained.end()) found->second = true;
  });
  std::int64_t count = 0;
  Json first = Json::array();
  for_each_row(validation, [&](const RowRecord& row) {
    if (!is_trained[row.hash]) return;
    ++count;
    if (first.size() < RowTally::kMaxListed) first.push_back({row.place.file, row.place.line});
  });
  return {{"count", count}, {"first", first}};
}

}  // namespace

RowTally find_shared_rows(const Dataset& train, const Dataset& validation) {
  const auto& samples = validation.as<TextSamples>();
  // The search reads a record for every training row, so the result is cached for later starts.
  const std::string name =
      fmt::format("shared-{}-{}-{}", samples.entry().key(), validation.fingerprint(), train.fingerprint());
  const Json found = train.as<TextSamples>().entry().memoize(name, [&] { return search(train, validation); });
  RowTally tally{.count = found.at("count")};
  for (const Json& place : found.at("first")) {
    const SampleOrigin origin = samples.origin_of({place.at(0), place.at(1)});
    tally.first.push_back({origin.file, origin.line});
  }
  return tally;
}

}  // namespace trainyard
