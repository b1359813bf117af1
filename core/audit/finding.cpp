#include "audit/finding.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"

namespace trainyard {
namespace {

Json origin_json(const SampleOrigin& origin) {
  return {{"file", origin.file}, {"line", origin.line > 0 ? Json(origin.line) : Json()}};
}

SampleOrigin origin_from(const Json& json) {
  return {json.at("file"), json.at("line").is_null() ? 0 : json.at("line").get<std::int64_t>()};
}

}  // namespace

FindingKind finding_kind_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFindingKinds, name);
  if (found == kFindingKinds.end()) {
    throw InputError(
        fmt::format("There is no kind of finding \"{}\". The kinds are {}.", name, fmt::join(kFindingKinds, ", ")));
  }
  return static_cast<FindingKind>(found - kFindingKinds.begin());
}

std::string_view title_of(FindingKind kind) {
  constexpr std::array<std::string_view, kFindingKinds.size()> kTitles = {"High loss", "Conflict", "Leak", "Truncated",
                                                                          "Duplicate"};
  return kTitles.at(static_cast<std::size_t>(kind));
}

Json to_json(const Finding& finding) {
  Json json = {{"kind", kFindingKinds.at(static_cast<std::size_t>(finding.kind))}};
  json.update(origin_json(finding.origin));
  json["sample"] = finding.sample;
  json["suspect"] = finding.is_suspect;
  json["score"] = finding.score ? Json(*finding.score) : Json();
  if (finding.related) json["related"] = origin_json(*finding.related);
  if (!finding.has_text) return json;
  if (finding.related) json["related"]["reference"] = finding.related_reference;
  json["prompt"] = finding.prompt;
  json["reference"] = finding.reference;
  if (finding.rejected) json["rejected"] = *finding.rejected;
  if (finding.label) json["label"] = *finding.label;
  if (!finding.media.empty()) json["media"] = finding.media;
  json["exclude"] = Json::parse(finding.exclusion);
  return json;
}

Finding finding_from(const Json& json) {
  Finding finding{.kind = finding_kind_named(json.at("kind").get<std::string>()),
                  .origin = origin_from(json),
                  .sample = json.at("sample"),
                  .is_suspect = json.at("suspect"),
                  .has_text = json.contains("prompt"),
                  .prompt = json.value("prompt", ""),
                  .reference = json.value("reference", ""),
                  .media = json.value("media", "")};
  if (!json.at("score").is_null()) finding.score = json.at("score").get<double>();
  if (json.contains("rejected")) finding.rejected = json.at("rejected").get<std::string>();
  if (json.contains("label")) finding.label = json.at("label").get<bool>();
  if (json.contains("related")) {
    finding.related = origin_from(json.at("related"));
    finding.related_reference = json.at("related").value("reference", "");
  }
  if (json.contains("exclude")) finding.exclusion = json_line(json.at("exclude"));
  return finding;
}

std::string short_place(const SampleOrigin& origin) {
  const fs::path file = origin.file;
  if (origin.line > 0) return fmt::format("{}:{}", file.filename().string(), origin.line);
  // An image's folder is its class.
  return (file.parent_path().filename() / file.filename()).string();
}

std::string explain(const Finding& finding) {
  const std::string related = finding.related ? short_place(*finding.related) : "";
  switch (finding.kind) {
    case FindingKind::kHighLoss:
      return fmt::format("Its loss was {:.1f} times that of a typical row.", finding.score.value_or(1));
    case FindingKind::kConflict:
      if (finding.rejected || finding.label) {
        return fmt::format("It has the same prompt and {} as {}, with the opposite rating.{}",
                           finding.rejected ? "replies" : "reply", related,
                           finding.is_suspect ? "" : " This row's rating is the more common one.");
      }
      return fmt::format("It has the same input as {}, and another answer.{}", related,
                         finding.is_suspect ? "" : " This row's answer is the most common one.");
    case FindingKind::kLeak:
      return fmt::format("The validation row {} has the same input, so validation looks too good.", related);
    case FindingKind::kTruncated:
      return "It is longer than data.max_length, so the model never learned its end.";
    case FindingKind::kDuplicate:
      return fmt::format("It repeats {}.", related);
  }
  return {};
}

}  // namespace trainyard
