// Fuzzes the speech task's text formats: a CMVN file, a MooER config, a row of a list and Kaldi's lists.

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "audio/decode.h"
#include "audio/error_rate.h"
#include "audio/features.h"
#include "base/error.h"
#include "base/files.h"
#include "modalities/speech/clips/clip_lists.h"
#include "modalities/speech/kaldi_lists.h"
#include "recipe/import/mooer_config.h"
#include "recipe/yaml/recipe_yaml.h"

namespace trainyard {
namespace {

fs::path file_with(const std::string& text) {
  static const fs::path kPath = fmt::format("/proc/self/fd/{}", ::memfd_create("input", 0));
  File::create(kPath).write(text);
  return kPath;
}

void read_cmvn(const std::string& text) {
  const Cmvn cmvn = Cmvn::read(file_with(text));
  if (cmvn.shift.empty() || cmvn.shift.size() != cmvn.scale.size()) std::abort();
}

void read_mooer(const std::string& text) {
  // That key would make the parser open an arbitrary local file.
  partial_recipe(MooerConfig::parse(text, "/nonexistent/config.py", {"deepspeed"}).overrides);
}

void read_row(const std::string& text) {
  constexpr AudioSpan kWhole{.rate = 8000, .frames = 80000};
  const ListedClip clip = ListedClip::of_fields("/nonexistent/list.jsonl", parse_object(text));
  const AudioSpan span = kWhole.between(clip.start_seconds.value_or(0), clip.end_seconds);
  if (span.first < 0 || span.frames <= 0 || span.first + span.frames > kWhole.frames) std::abort();
}

void read_kaldi(const std::string& text) {
  const fs::path file = file_with(text);
  KaldiCorpus::read({file, file});
  KaldiCorpus::read({file, file, file});
}

void score(const std::string& text) {
  constexpr std::size_t kLongest = 200;
  ErrorRates rates;
  rates.add(text.substr(0, kLongest), text.substr(0, kLongest));
  if (rates.words.edits != 0 || rates.characters.edits != 0) std::abort();
}

}  // namespace
}  // namespace trainyard

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace trainyard;
  const std::string text(reinterpret_cast<const char*>(data), size);
  for (const auto read : {read_cmvn, read_mooer, read_row, read_kaldi, score}) {
    try {
      read(text);
    } catch (const InputError&) {
      continue;
    }
  }
  return 0;
}
