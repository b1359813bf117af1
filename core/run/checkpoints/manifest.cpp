#include "run/checkpoints/manifest.h"

#include <fmt/format.h>

#include <cmath>
#include "base/files.h"
#include "base/json.h"

namespace trainyard {
namespace {

constexpr int kManifestFormat = 1;

Json nullable(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

std::optional<double> optional_from(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<double>());
}

Json to_json(const std::optional<LossScale>& scale) {
  if (!scale) return {};
  return {{"value", scale->value},
          {"clean_steps", scale->clean_steps},
          {"overflows", scale->overflows},
          {"futile_steps", scale->overflows_at_min}};
}

Json to_json(const EarlyStopping& state) {
  return {
      {"best_loss", nullable(state.best)}, {"validations_since", state.validations_since}, {"metric", state.metric}};
}

EarlyStopping early_stopping_from(const Json& json) {
  return {optional_from(json.at("best_loss")), json.at("validations_since"), json.value("metric", "loss")};
}

Json to_json(const std::optional<NamedValue>& score) {
  return score ? Json{{"name", score->name}, {"value", score->value}} : Json();
}

std::optional<NamedValue> score_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return NamedValue{json.at("name"), optional_from(json.at("value")).value_or(NAN)};
}

Json to_json(const DivergenceDetector& detector) {
  return {{"first", detector.first}, {"recent", detector.recent}, {"divergence", detector.divergence}};
}

DivergenceDetector divergence_detector_from(const Json& json) {
  if (json.is_null()) return {};
  return {json.at("first"), json.at("recent"), json.at("divergence")};
}

Json to_json(const TiedGroups& groups) { return {{"in_a_row", groups.in_a_row}, {"has_learned", groups.has_learned}}; }

TiedGroups tied_groups_from(const Json& json) {
  if (json.is_null()) return {};
  return {json.at("in_a_row"), json.at("has_learned")};
}

std::optional<LossScale> loss_scale_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return LossScale{json.at("value"), json.at("clean_steps"), json.at("overflows"), json.at("futile_steps")};
}

Checkpoint checkpoint_from(const fs::path& folder, const Json& json) {
  const auto integer = [&](const char* key) { return json.at(key).get<std::int64_t>(); };
  Checkpoint checkpoint{.path = folder,
                        .position = {integer("step"), integer("updates"), integer("epoch"), integer("samples_used")},
                        .loss_scale = loss_scale_from(json.value("loss_scale", Json())),
                        .early_stopping = early_stopping_from(json.at("early_stopping")),
                        .divergence_detector = divergence_detector_from(json.value("loss_watch", Json())),
                        .tied_groups = tied_groups_from(json.value("tied_groups", Json())),
                        .ends_epoch = json.at("ends_epoch").get<bool>(),
                        .ends_run = json.at("ends_run").get<bool>(),
                        .train_loss = optional_from(json.at("train_loss")),
                        .validation_loss = optional_from(json.at("validation_loss")),
                        .validation_score = score_from(json.value("validation_score", Json())),
                        .data_fingerprint = json.at("data_fingerprint").get<std::string>(),
                        .sample_rules = json.value("sample_rules", 1),
                        .model_fingerprint = json.at("model_fingerprint").get<std::string>(),
                        .ranks = integer("ranks"),
                        .threads = integer("threads"),
                        .recipe_yaml = json.at("recipe").get<std::string>()};
  for (const Json& file : json.at("files")) {
    checkpoint.files.push_back({file.at("name").get<std::string>(), file.at("bytes").get<std::int64_t>(),
                                file.at("checksum").get<std::string>()});
    const std::string& name = checkpoint.files.back().name;
    if (name.find('/') != std::string::npos) {
      throw FileError(folder / kManifestName, fmt::format("The file {} is outside the checkpoint.", name));
    }
  }
  return checkpoint;
}

}  // namespace

Checkpoint read_manifest(const fs::path& folder) {
  return read_versioned(folder / kManifestName, kManifestFormat,
                        [&](const Json& json) { return checkpoint_from(folder, json); });
}

void write_manifest(const fs::path& folder, const Checkpoint& checkpoint) {
  Json files = Json::array();
  for (const CheckpointFile& file : checkpoint.files) {
    files.push_back({{"name", file.name}, {"bytes", file.bytes}, {"checksum", file.checksum}});
  }
  replace_file(folder / kManifestName, json_document({{"format", kManifestFormat},
                                                      {"step", checkpoint.position.step},
                                                      {"updates", checkpoint.position.updates},
                                                      {"epoch", checkpoint.position.epoch},
                                                      {"samples_used", checkpoint.position.samples_used},
                                                      {"loss_scale", to_json(checkpoint.loss_scale)},
                                                      {"early_stopping", to_json(checkpoint.early_stopping)},
                                                      {"loss_watch", to_json(checkpoint.divergence_detector)},
                                                      {"tied_groups", to_json(checkpoint.tied_groups)},
                                                      {"ends_epoch", checkpoint.ends_epoch},
                                                      {"ends_run", checkpoint.ends_run},
                                                      {"train_loss", nullable(checkpoint.train_loss)},
                                                      {"validation_loss", nullable(checkpoint.validation_loss)},
                                                      {"validation_score", to_json(checkpoint.validation_score)},
                                                      {"data_fingerprint", checkpoint.data_fingerprint},
                                                      {"sample_rules", checkpoint.sample_rules},
                                                      {"model_fingerprint", checkpoint.model_fingerprint},
                                                      {"ranks", checkpoint.ranks},
                                                      {"threads", checkpoint.threads},
                                                      {"files", files},
                                                      {"recipe", checkpoint.recipe_yaml}}));
}

}  // namespace trainyard
