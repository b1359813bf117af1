#include <fmt/format.h>

#include <algorithm>
#include <deque>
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

/// Transcribes clips, prints the transcripts in order, and accumulates WER and CER.
class Transcriber {
 public:
  Transcriber(Executor& executor, const SpeechFormat& format, const Arguments& arguments)
      : executor_(executor),
        format_(format),
        arguments_(arguments),
        options_(greedy_options(executor.plan().model.decoder(), format.text, arguments.max_new_tokens)) {
    options_.beams = arguments.beams;
  }

  /// Throws InputError for a clip that the model cannot take.
  GenerateRequest request_for(const Clips& clips, std::int64_t index) {
    const Clip clip = clips.clip(index);
    require_fit(clip);
    GenerateRequest request = speech_request(format_, clips.waveform(index), options_);
    request.on_finish = [this, &pending = pending_.emplace_back(Pending{clip})](Reply reply) {
      pending.text = std::move(reply.text);
      print_finished();
    };
    return request;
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
  struct Pending {
    Clip clip;
    std::optional<std::string> text;
  };

  void print_finished() {
    for (; !pending_.empty() && pending_.front().text; pending_.pop_front()) {
      print(pending_.front().clip, *pending_.front().text);
    }
  }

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
  GenerateOptions options_;
  std::deque<Pending> pending_;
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
    std::int64_t next = 0;
    TextGenerator(executor, format->text).run([&]() -> std::optional<GenerateRequest> {
      while (next < clips.size()) {
        try {
          return transcriber.request_for(clips, next++);
        } catch (const InputError& error) {
          // Skips the clip, so that one bad file does not abort a long job.
          line.print({.text = error.what(), .error = error_info(error)});
          ++failed;
        }
      }
      return std::nullopt;
    });
    transcriber.print_error_rates();
  });
  if (failed > 0) throw InputError(fmt::format("{} of {} clips were left out.", failed, clips.size() + unreadable));
}

}  // namespace trainyard::engine
