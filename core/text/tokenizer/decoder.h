#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer_json.h"

namespace trainyard::text {

/// The "decoder" of tokenizer.json: turns token strings back into bytes.
class Decoder {
 public:
  explicit Decoder(const TokenizerJson& json);

  /// Unlike the tokenizers library, this keeps the bytes of an incomplete UTF-8 character, for streaming.
  [[nodiscard]] std::string apply(std::vector<std::string> token_texts) const;

 private:
  std::vector<std::function<void(std::vector<std::string>&)>> steps_;
};

}  // namespace trainyard::text
