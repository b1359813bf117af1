#include "modalities/speech/transcripts.h"

#include "modalities/speech/clips/clip_index.h"
#include "modalities/speech/clips/clips.h"
#include "recipe/recipe.h"

namespace trainyard {

void find_transcripts(const Recipe& recipe, SourceTexts& texts) {
  const Clips clips = Clips::open("data.train", recipe.data.train, {}, recipe.data.encoding);
  for (std::int64_t index = 0; index < clips.size(); ++index) {
    const Clip clip = clips.clip(index);
    const SampleOrigin origin = clip.origin();
    const auto file = texts.find(origin.file);
    if (file != texts.end() && file->second.contains(origin.line)) {
      file->second[origin.line] = clip.transcript.value_or("");
    }
  }
}

std::string stamp_clips(const Recipe& recipe) {
  return Clips::open("data.train", recipe.data.train, {}, recipe.data.encoding).index().key();
}

}  // namespace trainyard
