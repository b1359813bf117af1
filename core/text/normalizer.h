#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/description.h"
#include "text/piece.h"

namespace trainyard::text {

/// The "normalizer" of tokenizer.json: rewrites text before it is cut.
class Normalizer {
 public:
  explicit Normalizer(const Description& description);

  [[nodiscard]] std::string apply(std::string_view text) const;
  [[nodiscard]] Piece apply(Piece piece) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace trainyard::text
