#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/tokenizer/description.h"

namespace trainyard::text {

/// The "decoder" of tokenizer.json: turns tokens' spellings back into bytes.
class Decoder {
 public:
  explicit Decoder(const Description& description);

  /// Unlike the tokenizers library, this leaves the bytes of an unfinished character as they are.
  [[nodiscard]] std::string apply(std::vector<std::string> spellings) const;

 private:
  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
};

}  // namespace trainyard::text
