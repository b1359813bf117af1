#include "recipe/yaml_document.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include <map>
#include <sstream>
#include <vector>

#include "base/wording.h"
#include "recipe/yaml.h"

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
    if (anchor != YAML::NullAnchor) anchored_[anchor] = size;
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

}  // namespace

YAML::Node load_yaml_document(const std::string& text) {
  const std::string spaced = with_spaces_for_tabs(text);
  try {
    std::istringstream stream(spaced);
    YAML::Parser parser(stream);
    Limits limits;
    while (parser.HandleNextDocument(limits)) continue;
    return YAML::Load(spaced);
  } catch (const YAML::Exception& error) {
    throw YamlError(error.mark, fmt::format("This is not valid YAML: {}.{}", error.msg, hint_at_unseen(spaced)));
  }
}

}  // namespace trainyard
