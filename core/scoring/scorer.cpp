#include "scoring/scorer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "base/format.h"
#include "scoring/labels.h"
#include "scoring/matching.h"
#include "scoring/one_line.h"
#include "scoring/program.h"
#include "scoring/regex.h"
#include "scoring/rouge.h"

namespace trainyard {
namespace {

using ScoreFunction = std::function<double(std::string_view reference, std::string_view prediction)>;

std::optional<std::string> after_prefix(const std::string& name, std::string_view prefix) {
  return name.starts_with(prefix) ? std::optional(name.substr(prefix.size())) : std::nullopt;
}

/// For any scorer but command:. Throws InputError.
ScoreFunction function_named(const std::string& name) {
  static const std::map<std::string, ScoreFunction> functions = {{"exact", is_exact_match},
                                                                 {"contains", contains_reference},
                                                                 {"number", last_numbers_agree},
                                                                 {"json", is_json_match},
                                                                 {"rouge_l", rouge_l}};
  if (const auto found = functions.find(name); found != functions.end()) return found->second;
  if (const auto pattern = after_prefix(name, "regex:")) {
    return [regex = ScorerRegex(*pattern)](std::string_view /*reference*/, std::string_view prediction) {
      return regex.is_found_in(prediction);
    };
  }
  const std::vector<std::string> names = {"exact", "contains", "number", "json", "rouge_l"};
  const std::optional<std::string> meant = closest_match(name, names);
  throw InputError(fmt::format("There is no scorer '{}'.{} The scorers are {}, regex:PATTERN and command:PROGRAM.",
                               name, meant ? " Did you mean " + *meant + "?" : "", fmt::join(names, ", ")));
}

/// A worked solution that ends as in GSM8K: "#### 72".
bool ends_in_marked_number(std::string_view text) {
  const std::size_t mark = text.rfind("####");
  return mark != std::string_view::npos && is_number(text.substr(mark + 4));
}

bool is_short(std::string_view text) { return display_width(text) <= 40 && std::ranges::count(text, ' ') < 4; }

}  // namespace

Scorer::Scorer(std::string name) : name_(std::move(name)) {
  if (const auto program = after_prefix(name_, "command:")) {
    check_scorer_program(*program);
  } else {
    function_named(name_);
  }
}

bool Scorer::needs_reference() const {
  return name_ == "exact" || name_ == "contains" || name_ == "number" || name_ == "rouge_l";
}

std::vector<double> Scorer::score(std::span<const ScorerInput> answers, const ScorerOptions& options) const {
  if (const auto program = after_prefix(name_, "command:")) return score_with_program(*program, answers, options);
  const ScoreFunction function = function_named(name_);
  std::vector<double> scores;
  scores.reserve(answers.size());
  for (const ScorerInput& answer : answers) scores.push_back(function(answer.reference, answer.prediction));
  return scores;
}

std::vector<std::string> default_scorers(std::span<const std::string> references) {
  std::vector<std::string_view> texts;
  for (const std::string& reference : references) {
    if (const std::string_view text = trimmed(reference); !text.empty()) texts.push_back(text);
  }
  if (texts.empty()) return {};
  const auto nearly_all = [&](const auto& holds) {
    return 10 * std::ranges::count_if(texts, holds) >= 9 * std::ssize(texts);
  };
  if (nearly_all(is_json_object_or_array)) return {"json", "rouge_l"};
  if (nearly_all(is_number)) return {"number", "exact"};
  if (nearly_all(ends_in_marked_number)) return {"number", "rouge_l"};
  // `contains` shows whether a model that fails `exact` knows the answer and only words it differently.
  if (nearly_all(is_short)) return {"exact", "contains"};
  if (are_few_labels(texts)) return {"exact", "rouge_l"};
  return {"rouge_l"};
}

}  // namespace trainyard
