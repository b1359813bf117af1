#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"

namespace trainyard {

/// Where the keys, values and comments of a recipe's text are. Places are in bytes.
struct YamlOutline {
  struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  enum class Shape : std::uint8_t { kOther, kBlockMap, kFlowMap, kBlockList, kAliasOfMap };

  struct Entry {
    std::string key;        ///< In full: "optimizer.lr". Empty for the document itself.
    std::size_t start = 0;  ///< Of its key.
    Span value;             ///< Without its anchor. Empty, and just after the colon, where none is written.
    Shape shape = Shape::kOther;
    bool in_flow = false;
  };

  /// `text` has \n line ends. Throws InputError unless it is a YAML map, or empty.
  explicit YamlOutline(const std::string& text);

  [[nodiscard]] const Entry* find(const std::string& key) const;

  std::vector<Entry> entries;  ///< Those written out, not those that aliases bring. The document first.
  std::vector<Span> comments;
  std::map<std::string, Json> values;  ///< As read, by full key. Of the sections, only model.lora has one.
};

}  // namespace trainyard
