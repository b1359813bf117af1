#include "recipe/yaml/document.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <vector>

#include "base/format.h"
#include "recipe/keys.h"
#include "recipe/settings.h"
#include "recipe/settings_file.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard {
namespace {

constexpr std::size_t kMostLevels = 32;
constexpr std::int64_t kMostValues = 100'000;
constexpr std::int64_t kMostKeys = 1000;

struct Size {
  std::int64_t values = 0;
  std::int64_t bytes = 0;
};

/// Measures a stream as it is parsed, before anything is built from it.
class Limits : public YAML::EventHandler {
 public:
  /// Whether an alias stands for the node.
  [[nodiscard]] bool is_aliased(const YAML::Node& node) const { return aliased_.contains(node.Mark().pos); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp makes endless empty documents of a character that it cannot place.
    if (documents_++ > 0 && mark.pos == start_.pos)
      throw YamlError(mark, "This is not valid YAML: a character is out of place.");
    start_ = mark;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, anchor, {1, 0}); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    require_first_document(mark);
    add(mark, anchor, {1, std::ssize(value)});
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_.contains(anchor)) throw YamlError(mark, "This alias is inside what it stands for.");
    aliased_.insert(places_[anchor]);
    add(mark, YAML::NullAnchor, anchored_[anchor]);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, false);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, true);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Level {
    YAML::anchor_t anchor = YAML::NullAnchor;
    Size before;
    bool is_map = false;
    std::int64_t children = 0;
  };

  void require_first_document(const YAML::Mark& mark) const {
    if (documents_ > 1) throw YamlError(mark, "A second YAML document starts here. A recipe has one.");
  }

  void add(const YAML::Mark& mark, YAML::anchor_t anchor, Size size) {
    if (anchor != YAML::NullAnchor) {
      anchored_[anchor] = size;
      places_[anchor] = mark.pos;
    }
    total_ = {total_.values + size.values, total_.bytes + size.bytes};
    if (total_.values > kMostValues || total_.bytes > kMostSettingsBytes) {
      throw YamlError(mark, fmt::format("With its aliases written out, this has more than {} values or {}.",
                                        kMostValues, describe_bytes(kMostSettingsBytes)));
    }
    if (!levels_.empty() && levels_.back().is_map && ++levels_.back().children > 2 * kMostKeys) {
      throw YamlError(mark, fmt::format("This section has more than {} keys.", kMostKeys));
    }
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor, bool is_map) {
    require_first_document(mark);
    if (levels_.size() == kMostLevels) {
      throw YamlError(mark, fmt::format("This is nested more than {} levels deep.", kMostLevels));
    }
    places_[anchor] = mark.pos;
    const Size before = total_;
    add(mark, YAML::NullAnchor, {1, 0});
    levels_.push_back({anchor, before, is_map});
  }

  void close() {
    const Level& level = levels_.back();
    if (level.anchor != YAML::NullAnchor) {
      anchored_[level.anchor] = {total_.values - level.before.values, total_.bytes - level.before.bytes};
    }
    levels_.pop_back();
  }

  int documents_ = 0;
  YAML::Mark start_;
  Size total_;
  std::vector<Level> levels_;
  std::map<YAML::anchor_t, Size> anchored_;
  std::map<YAML::anchor_t, int> places_;
  std::set<int> aliased_;
};

/// YAML forbids tabs because their width is unknown, which does not matter where no line is indented with spaces.
std::string with_spaces_for_tabs(const std::string& text) {
  std::string spaced;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t indent = line.find_first_not_of(" \t");
    const bool has_content = indent != std::string::npos && line[indent] != '#';
    if (has_content && line.starts_with(' ')) return text;
    const std::size_t tabs = std::min(line.find_first_not_of('\t'), line.size());
    constexpr std::size_t kTabWidth = 8;
    spaced += line.replace(0, tabs, std::min(tabs, kMostLevels + 1) * kTabWidth, ' ') + (lines.eof() ? "" : "\n");
  }
  return spaced;
}

/// For the causes of a syntax error that are easily overlooked.
std::string_view hint_at_unseen(const std::string& text) {
  if (text.starts_with("```")) return " Remove the lines of ``` around it.";
  if (text.find("\n\t") != std::string::npos || text.find(" \t") != std::string::npos) {
    return " Indent with spaces or with tabs, not both.";
  }
  if (text.find("\u00A0") != std::string::npos) return " The file has no-break spaces: replace them with plain ones.";
  return "";
}

/// In quotes it is an ordinary key.
bool is_merge_key(const YAML::Node& key) { return key.IsScalar() && key.Scalar() == "<<" && key.Tag() != "!"; }

/// As YAML 1.1 has it: a section's own keys win, then those of the earlier source, and nothing merges below that level.
void merge_into(YAML::Node& section, const YAML::Node& key, const YAML::Node& sources) {
  section.remove(key);
  std::set<std::string> taken;
  for (const auto& entry : section) {
    if (is_merge_key(entry.first)) throw YamlError(entry.first.Mark(), "<< appears twice. Write <<: [*a, *b].");
    taken.insert(entry.first.Scalar());
  }
  const auto take_from = [&](const YAML::Node& source) {
    if (!source.IsMap()) throw YamlError(key.Mark(), "<< takes a section, as in <<: *name, or a list of them.");
    // A key that one source has twice comes twice, and is refused as in any section.
    for (const auto& entry : source) {
      if (!taken.contains(entry.first.Scalar())) section.force_insert(entry.first, entry.second);
    }
    for (const auto& entry : source) taken.insert(entry.first.Scalar());
  };
  if (sources.IsSequence()) {
    for (const YAML::Node& source : sources) take_from(source);
  } else {
    take_from(sources);
  }
}

/// In place, so that each key keeps its line.
void resolve_merges(YAML::Node node) {
  for (const auto& item : node) resolve_merges(node.IsMap() ? item.second : static_cast<const YAML::Node&>(item));
  if (!node.IsMap()) return;
  for (const auto& entry : node) {
    if (!is_merge_key(entry.first)) continue;
    merge_into(node, entry.first, entry.second);
    return;
  }
}

/// Whether all of the node is defined after `place` and used by aliases. A key whose value is itself an alias is more
/// likely a misspelt setting.
bool only_feeds_aliases(const YAML::Node& node, int place, const Limits& survey) {
  if (survey.is_aliased(node)) return node.Mark().pos > place;
  for (const auto& item : node) {
    const YAML::Node& child = node.IsMap() ? item.second : static_cast<const YAML::Node&>(item);
    if (!only_feeds_aliases(child, place, survey)) return false;
  }
  return node.size() > 0;
}

bool names_setting(const std::string& key) {
  return is_section(key) || std::ranges::any_of(settings(), [&](const Setting& setting) { return setting.key == key; });
}

YAML::Node load(const std::string& text, Limits& limits) {
  const std::string spaced = with_spaces_for_tabs(text);
  try {
    std::istringstream stream(spaced);
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(limits)) continue;
    return YAML::Load(spaced);
  } catch (const YAML::Exception& error) {
    throw YamlError(error.mark, fmt::format("This is not valid YAML: {}.{}", error.msg, hint_at_unseen(spaced)));
  }
}

}  // namespace

YAML::Node load_yaml_as_written(const std::string& text) {
  Limits limits;
  return load(text, limits);
}

YAML::Node load_yaml_value(const std::string& text) {
  const YAML::Node root = load_yaml_as_written(text);
  resolve_merges(root);
  return root;
}

YAML::Node load_yaml_document(const std::string& text) {
  Limits survey;
  YAML::Node root = load(text, survey);
  if (!root.IsMap()) return root;
  std::vector<YAML::Node> holders;
  for (const auto& entry : root) {
    const std::string& key = entry.first.Scalar();
    if (!is_merge_key(entry.first) && !names_setting(key) &&
        only_feeds_aliases(entry.second, entry.first.Mark().pos, survey)) {
      holders.push_back(entry.first);
    }
  }
  for (const YAML::Node& key : holders) root.remove(key);
  resolve_merges(root);
  return root;
}

}  // namespace trainyard
