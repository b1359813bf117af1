#include "verdict/rows_json.h"

namespace trainyard {
namespace {

Json per_token(double sum, std::int64_t tokens) {
  return tokens > 0 ? Json(sum / static_cast<double>(tokens)) : Json();
}

double sum_from(const Json& mean, std::int64_t tokens) {
  return tokens > 0 ? number_or_nan(mean) * static_cast<double>(tokens) : 0;
}

/// An ordered object copies all its members when it grows.
Json object_for(std::size_t members) {
  Json json = Json::object();
  json.get_ref<Json::object_t&>().reserve(members);
  return json;
}

void add_losses(Json& json, const RowOutput& output) {
  json["loss"] = per_token(output.loss, output.tokens);
  json["tokens"] = output.tokens;
  if (output.rejected_tokens == 0) return;
  json["rejected_loss"] = per_token(output.rejected_loss, output.rejected_tokens);
  json["rejected_tokens"] = output.rejected_tokens;
}

RowOutput losses_from(const Json& json) {
  RowOutput output{.tokens = json.at("tokens"), .rejected_tokens = json.value("rejected_tokens", std::int64_t{0})};
  output.loss = sum_from(json.at("loss"), output.tokens);
  if (output.rejected_tokens > 0) output.rejected_loss = sum_from(json.at("rejected_loss"), output.rejected_tokens);
  return output;
}

void add_output(Json& json, const RowOutput& output) {
  json["prediction"] = output.prediction ? Json(*output.prediction) : Json();
  json["cut"] = output.is_cut;
  add_losses(json, output);
  json["scores"] = output.scores;
}

RowOutput output_from(const Json& json) {
  RowOutput output = losses_from(json);
  output.is_cut = json.at("cut");
  if (const Json& prediction = json.at("prediction"); !prediction.is_null()) {
    output.prediction = prediction.get<std::string>();
  }
  for (const auto& [name, score] : json.at("scores").get_ref<const Json::object_t&>()) {
    output.scores[name] = number_or_nan(score);
  }
  return output;
}

}  // namespace

Json row_json(const RowResult& row, Outcome outcome) {
  Json json = object_for(18);
  json["file"] = row.file;
  json["line"] = row.line;
  json["sample"] = row.sample;
  if (!row.media.empty()) json["media"] = row.media;
  json["prompt"] = row.prompt;
  json["reference"] = row.reference;
  if (row.output.rejected_tokens > 0) json["rejected"] = row.rejected;
  add_output(json, row.output);
  json["trained_on"] = row.is_trained_on;
  json["outcome"] = outcome == Outcome::kNone ? Json() : Json(to_string(outcome));
  if (row.baseline) add_output(json["baseline"] = object_for(7), *row.baseline);
  if (row.start) add_losses(json["start"] = object_for(4), *row.start);
  return json;
}

RowResult row_from(const Json& json) {
  RowResult row{.file = json.at("file"),
                .line = json.at("line"),
                .prompt = json.at("prompt"),
                .reference = json.at("reference"),
                .media = json.value("media", ""),
                .sample = json.at("sample"),
                .is_trained_on = json.at("trained_on"),
                .output = output_from(json),
                .rejected = json.value("rejected", "")};
  if (json.contains("baseline")) row.baseline = output_from(json.at("baseline"));
  if (json.contains("start")) row.start = losses_from(json.at("start"));
  return row;
}

Json forgetting_row_json(const ForgettingRow& row) {
  return {{"prompt", row.prompt},
          {"base_answer", row.base_answer},
          {"answer", row.answer},
          {"kl", per_token(row.kl, row.tokens)},
          {"base_loss", per_token(row.base_loss, row.tokens)},
          {"loss", per_token(row.loss, row.tokens)},
          {"tokens", row.tokens}};
}

ForgettingRow forgetting_row_from(const Json& json) {
  const std::int64_t tokens = json.at("tokens");
  return {.prompt = json.at("prompt"),
          .base_answer = json.at("base_answer"),
          .answer = json.at("answer"),
          .kl = sum_from(json.at("kl"), tokens),
          .base_loss = sum_from(json.at("base_loss"), tokens),
          .loss = sum_from(json.at("loss"), tokens),
          .tokens = tokens};
}

}  // namespace trainyard
