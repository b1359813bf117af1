#include <algorithm>

#include "audit/audit.h"
#include "data/io/exclusions.h"

namespace trainyard {
namespace {

/// Some rows of a dataset, read in one pass over its files.
class RowTexts {
 public:
  void want(std::int64_t sample) { samples_.push_back(sample); }

  void read(const Job& job, const std::string& key, const Dataset& dataset) {
    if (samples_.empty()) return;
    std::ranges::sort(samples_);
    samples_.erase(std::ranges::unique(samples_).begin(), samples_.end());
    rows_ = job.model.modality->read_rows(job.recipe, key, dataset, samples_, RowDetail::kTexts);
  }

  [[nodiscard]] const RowContent& at(std::int64_t sample) const {
    return rows_.at(std::ranges::lower_bound(samples_, sample) - samples_.begin());
  }

 private:
  std::vector<std::int64_t> samples_;
  std::vector<RowContent> rows_;
};

void add_text(Finding& finding, const RowContent& row, const RowContent* related) {
  finding.has_text = true;
  finding.prompt = row.prompt;
  finding.reference = row.reference;
  finding.rejected = row.rejected;
  finding.label = row.label;
  finding.media = row.media;
  if (related != nullptr) finding.related_reference = related->reference;
  Json entry = row.fields;
  entry[Exclusions::kExactField] = true;
  // Copies may differ in an unused field, such as an id. Only an entry that matches the first copy must spare it.
  if (finding.kind == FindingKind::kDuplicate && Exclusions::are_equal(related->fields, row.fields))
    entry[Exclusions::kKeepField] = 1;
  finding.exclusion = json_line(entry);
}

}  // namespace

void for_each_finding(const Audit& audit, std::span<const Flag> flags, std::int64_t max_texts,
                      const std::function<void(const Finding&)>& use) {
  const Job& job = audit.job;
  RowTexts train;
  RowTexts validation;
  const auto related_texts = [&](const Flag& flag) -> RowTexts& {
    return flag.kind == FindingKind::kLeak ? validation : train;
  };
  std::array<std::int64_t, kFindingKinds.size()> counts{};
  std::vector<bool> has_text(flags.size());
  for (std::size_t i = 0; i < flags.size(); ++i) {
    has_text[i] = counts.at(static_cast<std::size_t>(flags[i].kind))++ < max_texts;
    if (!has_text[i]) continue;
    train.want(flags[i].sample);
    if (flags[i].related) related_texts(flags[i]).want(*flags[i].related);
  }
  train.read(job, "data.train", job.train);
  if (job.validation)
    validation.read(job, job.recipe.data.validation.empty() ? "data.train" : "data.validation", *job.validation);

  for (std::size_t i = 0; i < flags.size(); ++i) {
    const Flag& flag = flags[i];
    Finding finding{flag.kind, audit.origins.at(flag.sample), flag.sample + 1, flag.is_suspect, flag.score};
    if (flag.related) {
      finding.related =
          flag.kind == FindingKind::kLeak ? job.validation->origin(*flag.related) : audit.origins.at(*flag.related);
    }
    if (has_text[i]) {
      add_text(finding, train.at(flag.sample), flag.related ? &related_texts(flag).at(*flag.related) : nullptr);
    }
    use(finding);
  }
}

}  // namespace trainyard
