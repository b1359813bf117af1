#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "audio/error_rate.h"
#include "base/error.h"
#include "base/messages.h"
#include "commands.h"
#include "infer/transcribe.h"
#include "modalities/speech/clips/clip_index.h"
#include "modalities/speech/clips/clips.h"
#include "open_model.h"

namespace trainyard::engine {
namespace {

/// Transcribes clips in batches, prints each transcript, and accumulates WER and CER.
class Transcriber {
 public:
  Transcriber(Executor& executor, const SpeechFormat& format, const Arguments& arguments)
      : executor_(executor), format_(format), arguments_(arguments) {}

  /// Throws InputError for a clip that the model cannot take.
  void add(const Clips& clips, std::int64_t index) {
    const Clip clip = clips.clip(index);
    require_fit(clip);
    append_prompt(prompts_, format_, clips.waveform(index));
    pending_.push_back(clip);
    // Large enough to amortize reading the weights, and small enough to fit any device.
    constexpr std::int64_t kMaxSequences = 32;
    constexpr std::int64_t kMaxTokens = 4096;
    const std::int64_t beams = arguments_.beams;
    if (std::ssize(pending_) * beams >= kMaxSequences || std::ssize(prompts_.ids) * beams >= kMaxTokens) flush();
  }

  void flush() {
    const auto texts = transcribe(executor_, format_.text, prompts_, arguments_.beams, arguments_.max_new_tokens);
    for (std::size_t i = 0; i < texts.size(); ++i) print(pending_[i], texts[i]);
    prompts_ = {};
    pending_.clear();
  }

  void print_error_rates() const {
    if (scored_ == 0) return;
    const double wer = errors_.words.rate();
    const double cer = errors_.characters.rate();
    if (arguments_.json) std::cout << json_line({{"clips", scored_}, {"wer", wer}, {"cer", cer}}) << "\n";
    print_info(fmt::format("WER {:.2f}% ({} errors in {} words) and CER {:.2f}%, over {} clips.", 100 * wer,
                           errors_.words.edits, errors_.words.reference, 100 * cer, scored_));
  }

 private:
  void require_fit(const Clip& clip) const {
    const auto refuse = [&](const char* problem) {
      throw FileError(clip.file, fmt::format("{} is {}.", clip.key, problem));
    };
    const std::int64_t tokens = format_.audio_tokens(clip.samples);
    if (tokens == 0) refuse("too short to transcribe");
    if (format_.features.kind == FeatureSettings::Kind::kWhisper && clip.samples > kWhisperSamples) {
      refuse("longer than the 30 s that Whisper accepts. Cut it into segments");
    }
    if (tokens + std::ssize(format_.prompt_tokens()) >= executor_.plan().model.decoder().max_positions) {
      refuse("too long for the model's context. Cut it into segments");
    }
  }

  void print(const Clip& clip, std::string text) {
    Json line = {{"key", clip.key}, {"text", text}};
    if (clip.transcript) {
      line["reference"] = *clip.transcript;
      errors_.add(*clip.transcript, text);
      ++scored_;
    }
    std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
    std::cout << (arguments_.json ? json_line(line) : clip.key + "\t" + text) << "\n" << std::flush;
  }

  Executor& executor_;
  const SpeechFormat& format_;
  const Arguments& arguments_;
  MicroBatch prompts_;
  std::vector<Clip> pending_;
  ErrorRates errors_;
  std::int64_t scored_ = 0;
};

}  // namespace

void transcribe_clips(const Arguments& arguments) {
  ProgressLine line;
  SavedModel model = open_model(arguments, line);
  const auto* format = model.source.format_if<SpeechFormat>();
  if (format == nullptr)
    throw InputError(arguments.subject + " is not a speech model. Name a speech run, or its export.");
  const Clips clips = Clips::open("AUDIO", {arguments.inputs.begin(), arguments.inputs.end()}, line.sink());
  for (const std::string& notice : clips.notices()) line.notice(notice);

  const std::int64_t unreadable = clips.index().errors().count;
  std::int64_t failed = unreadable;
  with_executor(model, arguments, line, [&](Executor& executor) {
    Transcriber transcriber(executor, *format, arguments);
    for (std::int64_t index = 0; index < clips.size(); ++index) {
      try {
        transcriber.add(clips, index);
      } catch (const InputError& error) {
        // Skips the clip, so that one bad file does not abort a long job.
        line.print({.text = error.what(), .error = error_info(error)});
        ++failed;
      }
    }
    transcriber.flush();
    transcriber.print_error_rates();
  });
  if (failed > 0) throw InputError(fmt::format("{} of {} clips were left out.", failed, clips.size() + unreadable));
}

}  // namespace trainyard::engine
