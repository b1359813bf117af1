#include "job/job_data.h"

#include <fmt/format.h>

#include "base/error.h"
#include "data/order.h"
#include "job/row_checks.h"
#include "modalities/common/exclude_rows.h"

namespace trainyard {
namespace {

Dataset load_split(Job& job, Split split, const ProgressSink& progress) {
  Dataset dataset = Dataset::load(job.recipe, split, *job.model.modality, progress);
  for (std::string& notice : dataset.notices()) job.notices.push_back(std::move(notice));
  return dataset;
}

void check_weights(const Job& job) {
  const std::vector<Source>& sources = job.train.sources();
  const std::vector<std::int64_t> shares = epoch_shares(sources, job.recipe.data.weights);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (sources[i].size == 0) {
      throw SettingError("data.weights", fmt::format("{} has a weight, but no sample is left in it.", sources[i].name));
    }
    if (shares[i] == 0) {
      throw SettingError(
          "data.weights",
          fmt::format("The share of {} is less than one of an epoch's {} samples. Raise its weight, or leave it out.",
                      sources[i].name, job.train.size()));
    }
  }
}

void load_training_data(Job& job, const ProgressSink& progress) {
  const DataSettings& data = job.recipe.data;
  if (!data.weights.empty() && data.weights.size() != data.train.size()) {
    throw SettingError("data.weights", fmt::format("Give one weight for each entry of data.train: {}, not {}.",
                                                   data.train.size(), data.weights.size()));
  }
  if (data.validation_fraction > 0 && !data.validation.empty()) {
    throw SettingError("data.validation_fraction", "Use this or data.validation, not both.");
  }
  job.train = load_split(job, Split::kTrain, progress);
  if (data.validation_fraction > 0) {
    job.validation = job.train.part(Split::kValidation, data.validation_fraction);
    job.train = job.train.part(Split::kTrain, data.validation_fraction);
    if (job.validation->size() == 0) {
      throw SettingError("data.validation_fraction", "No source has two samples, so none can be held out.");
    }
  }
  job.train = apply_exclusions(job.recipe, *job.model.modality, job.train, job.notices, progress);
  check_weights(job);
}

}  // namespace

void load_job_data(Job& job, const ProgressSink& progress) {
  ModelSource& model = job.model;
  model.use_system(job.recipe);
  const CheckContext context{job.recipe, model.name, model.spec, job.notices};
  model.modality->check_recipe(context);
  load_training_data(job, progress);
  model.modality->check_dataset(context, job.train, "data.train");
  if (const std::vector<std::string> classes = job.train.class_names(); !classes.empty()) model.set_classes(classes);

  if (!job.recipe.data.validation.empty()) job.validation = load_split(job, Split::kValidation, progress);
  if (job.validation) {
    model.modality->check_dataset(context, *job.validation, job.train.is_part() ? "data.train" : "data.validation");
  }
  model.modality->check_splits(context, job.train, job.validation);
  check_rating_balance(job);
}

Json data_report(const Job& job) {
  Json json;
  const std::vector<std::int64_t> shares = epoch_shares(job.train.sources(), job.recipe.data.weights);
  for (std::size_t i = 0; const Source& source : job.train.sources()) {
    json["sources"].push_back({{"name", source.name},
                               {"samples", source.size},
                               {"samples_per_epoch", shares.empty() ? source.size : shares[i++]}});
  }
  if (Json rows = job.model.modality->row_reports(job.recipe, job.train, job.validation); !rows.is_null()) {
    json["rows"] = std::move(rows);
  }
  return json;
}

std::vector<std::string> describe_sources(const Job& job) {
  const std::vector<Source>& sources = job.train.sources();
  if (sources.size() == 1) return {};
  const std::vector<std::int64_t> shares = epoch_shares(sources, job.recipe.data.weights);
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    lines.push_back(fmt::format("{}: {} samples", sources[i].name, sources[i].size));
    if (!shares.empty()) lines.back() += fmt::format(", {} drawn per epoch", shares[i]);
  }
  return lines;
}

}  // namespace trainyard
