// The input is a text to encode and then a tokenizer's folder: each file follows a line of "@@" and its name.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "text/chat/text_format.h"

namespace trainyard {
namespace {

constexpr std::string_view kSeparator = "\n@@";

void write_files(const fs::path& folder, std::string_view input) {
  fs::create_directories(folder);
  for (const char* name : {"tokenizer.json", "tokenizer.model", "qwen.tiktoken", "vocab.json", "merges.txt",
                           "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    const std::string heading = std::string(kSeparator) + name + "\n";
    const std::size_t at = input.find(heading);
    if (at == std::string::npos) continue;
    const std::string_view rest = input.substr(at + heading.size());
    replace_file(folder / name, rest.substr(0, rest.find(kSeparator)), Durability::kCached);
  }
}

void try_tokenizer(const fs::path& folder, const std::string& text) {
  const TextFormat format = TextFormat::load(folder, "chatml");
  const std::vector<Token> ids = format.encode(text, true);
  const auto known = [&](Token id) { return id >= 0 && id < format.vocabulary_size(); };
  // The second time, the words come from the cache.
  if (!std::ranges::all_of(ids, known) || format.encode(text, true) != ids) std::abort();
  static_cast<void>(format.decode(ids));
  static_cast<void>(
      format.encode_chat({{{"role", "user"}, {"content", text}}, {{"role", "assistant"}, {"content", text}}}));
}

}  // namespace
}  // namespace trainyard

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::temp_directory_path() / ("trainyard-fuzz-tokenizer-" + std::to_string(getpid()));
  const std::string input(data, data + size);
  trainyard::write_files(folder, input);
  try {
    trainyard::try_tokenizer(folder, input.substr(0, input.find(trainyard::kSeparator)));
  } catch (const trainyard::InputError&) {  // NOLINT(bugprone-empty-catch): refusing is right.
  }
  fs::remove_all(folder);
  return 0;
}
