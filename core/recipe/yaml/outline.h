#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// The positions, as byte offsets, of the keys, values and comments in a recipe's text.
struct YamlOutline {
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  enum class Shape : std::uint8_t { kOther, kBlockMap, kFlowMap, kBlockList, kAliasOfMap };

  struct Entry {
    std::string key;        ///< Dotted: "optimizer.lr". Empty for the document itself.
    std::size_t start = 0;  ///< The key's offset.
    Span value;             ///< Excludes any anchor. A missing value is an empty span after the colon.
    Shape shape = Shape::kOther;
    bool in_flow = false;
  };

  /// `text` has \n line ends. Throws InputError unless it is a YAML map, or empty.
  explicit YamlOutline(const std::string& text);

  [[nodiscard]] const Entry* find(const std::string& key) const;

  std::vector<Entry> entries;  ///< The document, then each literal entry (none from aliases).
  std::vector<Span> comments;
  std::map<std::string, Json> values;  ///< Unchecked, by dotted key. The only section included is model.lora.
};

}  // namespace trainyard
