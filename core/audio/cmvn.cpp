#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <sstream>

#include "audio/features.h"
#include "base/encoding.h"
#include "base/error.h"

namespace trainyard {
namespace {

/// Returns the numbers in the first brackets after `tag`.
std::vector<float> numbers_after(const std::string& text, std::string_view tag, const std::filesystem::path& file) {
  const std::size_t open = text.find('[', text.find(tag));
  const std::size_t close = text.find(']', open);
  if (close == std::string::npos) {
    throw FileError(file, fmt::format("Expected {} and then numbers in brackets, as in Paraformer's am.mvn.", tag));
  }
  std::vector<float> numbers;
  std::istringstream words(text.substr(open + 1, close - open - 1));
  for (std::string word; words >> word;) {
    float number = NAN;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, number).ptr != end || !std::isfinite(number)) {
      throw FileError(file, fmt::format("{} under {} is not a finite number.", excerpt(word, 0), tag));
    }
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

Cmvn Cmvn::read(const std::filesystem::path& file) {
  const std::string text = read_text_file(file);
  Cmvn cmvn{numbers_after(text, "<AddShift>", file), numbers_after(text, "<Rescale>", file)};
  if (cmvn.shift.empty() || cmvn.shift.size() != cmvn.scale.size()) {
    throw FileError(file, fmt::format("The file has {} shifts and {} scales. Each feature needs one of each.",
                                      cmvn.shift.size(), cmvn.scale.size()));
  }
  return cmvn;
}

}  // namespace trainyard
