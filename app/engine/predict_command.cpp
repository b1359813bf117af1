#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>
#include <iostream>

#include "base/error.h"
#include "base/format.h"
#include "base/stopwatch.h"
#include "commands.h"
#include "data/io/row_report.h"
#include "modalities/text/prompt_file.h"
#include "predict_output.h"
#include "recipe/settings.h"
#include "text_generation.h"

namespace trainyard::engine {
namespace {

void require_text_model(const SavedModel& model, const std::string& name) {
  const ModalityTraits& traits = traits_of(model.recipe.task);
  if (!traits.takes_files()) return;
  throw InputError(fmt::format("{} takes {}s, not rows of text. Use `trainyard {} {} FILE`.", name, traits.sample_noun,
                               traits.file_inference.command, shell_quote(name)));
}

void apply_data_settings(Recipe& recipe, const std::vector<std::string>& overrides) {
  constexpr std::array<std::string_view, 4> kKeys = {"data.columns", "data.encoding", "data.delimiter",
                                                     "data.on_bad_row"};
  // That a run skipped bad training rows is no reason to leave rows of this file unanswered.
  recipe.data.on_bad_row = BadRowPolicy::kError;
  for (const std::string& assignment : overrides) {
    const std::size_t equals = assignment.find('=');
    const std::string key = assignment.substr(0, equals);
    if (equals == std::string::npos || (std::ranges::count(kKeys, key) == 0 && !key.starts_with("data.columns."))) {
      throw InputError(
          fmt::format("Cannot use \"{}\". `predict` takes one file, and then key=value for {}. Put quotes "
                      "around a key=value with a space, and --out before an output file.",
                      assignment, fmt::join(kKeys, ", ")));
    }
    set_setting(recipe, key, assignment.substr(equals + 1), {});
  }
}

struct RowCounts {
  std::int64_t rows = 0;
  RowTally bad;
  std::int64_t longest_prompt = 0;
  std::int64_t longest_line = 0;
};

[[noreturn]] void throw_bad_rows(const RowCounts& counts, bool is_all, bool maps_columns) {
  const RowNote& first = counts.bad.first.front();
  std::string problem = first.text;
  if (counts.bad.count > 1) {
    problem += fmt::format("\n{} of {}{} rows give no prompt: {}.", counts.bad.count, is_all ? "" : "the first ",
                           counts.rows, counts.bad.places());
  }
  if (counts.bad.count < counts.rows) {
    problem += " Add data.on_bad_row=skip to give such rows a null prediction.";
  } else if (maps_columns) {
    problem += " If this file's columns have other names, add \"data.columns.prompt=FIELD\" to the command.";
  }
  throw FileError(first.file, first.line, problem);
}

/// Reads the whole file once, so that no error in it comes after hours of generation.
RowCounts check_rows(const PromptFile& file, const fs::path& path, const DataSettings& data, ProgressLine& line) {
  constexpr std::int64_t kRowsAfterError = 1000;
  const bool skips = data.on_bad_row == BadRowPolicy::kSkip;
  const ProgressSink progress = line.sink();
  const std::string task = "Checking " + path.filename().string();
  const std::int64_t size = File::open(path).size();
  RowCounts counts;
  std::int64_t rows_after_error = 0;
  const auto count = [&](const PromptRow& row) {
    ++counts.rows;
    if (std::ssize(row.prompt) > counts.longest_prompt) {
      counts.longest_prompt = std::ssize(row.prompt);
      counts.longest_line = row.line;
    }
    if (row.error) counts.bad.add({row.error->file, row.error->line, row.error->problem});
    if (!skips && counts.bad.count > 0 && ++rows_after_error > kRowsAfterError)
      throw_bad_rows(counts, false, !data.columns.empty());
  };
  file.read(
      count, [&](const std::string& text) { line.notice(path.string() + ": " + text); },
      [&](double read) { progress({task, static_cast<std::int64_t>(read * static_cast<double>(size)), size, true}); });
  if (counts.rows == 0) throw FileError(path, "The file has no rows.");
  if (counts.bad.count > 0 && (!skips || counts.bad.count == counts.rows))
    throw_bad_rows(counts, true, !data.columns.empty());
  return counts;
}

void require_room(const RowCounts& counts, const GenerationLimits& limits, const fs::path& path) {
  if (counts.longest_prompt < limits.cache_tokens) return;
  const std::string problem = fmt::format("The prompt has {} tokens, but the free memory holds a KV cache of only {}.",
                                          counts.longest_prompt, limits.cache_tokens);
  ErrorInfo error = FileError(path, counts.longest_line, problem).info();
  error.kind = ErrorKind::kOutOfMemory;
  throw TypedError(error);
}

struct Totals {
  std::int64_t prompt_tokens = 0;
  std::int64_t generated_tokens = 0;
  RowTally at_max_new_tokens;
  RowTally at_context;
};

/// Feeds rows to the generator as others finish, and writes them in the file's order.
class Predictor {
 public:
  Predictor(TextGenerator& generator, GenerateOptions options, std::int64_t batch_size, const Arguments& arguments,
            PredictOutput& output, std::function<void()> after_step)
      : generator_(generator),
        options_(std::move(options)),
        batch_size_(batch_size),
        arguments_(arguments),
        output_(output),
        after_step_(std::move(after_step)) {}

  void add(PromptRow row) {
    // Finished rows wait here for an earlier row with a long reply.
    constexpr std::size_t kMaxWaitingBytes = 64U << 20U;
    while (running_ >= batch_size_ || waiting_bytes_ > kMaxWaitingBytes) step();
    Waiting& waiting = waiting_.emplace_back(std::move(row));
    waiting_bytes_ += waiting.bytes();
    if (waiting.row.error) {
      write_finished();
      return;
    }
    totals_.prompt_tokens += std::ssize(waiting.row.prompt);
    GenerateRequest request{.prompt = std::move(waiting.row.prompt), .options = options_};
    request.options.sampling.sample = waiting.row.number;
    request.on_finish = [this, &waiting](Reply reply) {
      --running_;
      totals_.generated_tokens += std::ssize(reply.ids);
      waiting.reply = Reply{.text = std::move(reply.text), .finish_reason = reply.finish_reason};
    };
    ++running_;
    generator_.submit(std::move(request));
  }

  Totals finish() {
    while (running_ > 0) step();
    generator_.run();
    return totals_;
  }

 private:
  struct Waiting {
    PromptRow row;
    std::optional<Reply> reply;

    [[nodiscard]] std::size_t bytes() const { return sizeof(Waiting) + row.fields.size(); }
  };

  void step() {
    generator_.step();
    write_finished();
    after_step_();
  }

  void write_finished() {
    while (!waiting_.empty() && (waiting_.front().reply || waiting_.front().row.error)) {
      const auto& [row, reply] = waiting_.front();
      output_.write_line(row.with_field(arguments_.field, reply ? Json(reply->text) : Json()));
      const FinishReason reason = reply ? reply->finish_reason : FinishReason::kStop;
      if (reason == FinishReason::kMaxNewTokens) totals_.at_max_new_tokens.add({arguments_.file, row.line});
      if (reason == FinishReason::kContext) totals_.at_context.add({arguments_.file, row.line});
      waiting_bytes_ -= waiting_.front().bytes();
      waiting_.pop_front();
    }
  }

  TextGenerator& generator_;
  GenerateOptions options_;
  std::int64_t batch_size_;
  const Arguments& arguments_;
  PredictOutput& output_;
  std::function<void()> after_step_;
  std::deque<Waiting> waiting_;  ///< A deque, so that a request's reference to its row stays valid.
  std::size_t waiting_bytes_ = 0;
  std::int64_t running_ = 0;
  Totals totals_;
};

Totals predict_rows(const PromptFile& file, std::int64_t rows, Predictor& predictor, const fs::path& path) {
  std::int64_t read = 0;
  file.read([&](PromptRow row) {
    ++read;
    predictor.add(std::move(row));
  });
  Totals totals = predictor.finish();
  if (read != rows) throw FileError(path, fmt::format("The file changed: it had {} rows, and now has {}.", rows, read));
  return totals;
}

void report(const RowCounts& counts, const Totals& totals, const GenerateOptions& options, double load_seconds,
            double seconds, ProgressLine& line) {
  const auto warn = [&](const RowTally& tally, const std::string& what) {
    if (tally.count == 0) return;
    line.print({.kind = MessageKind::kWarning,
                .text = fmt::format("{} of {} {}: {}.", tally.count, counts.rows, what, tally.places())});
  };
  warn(counts.bad, "rows gave no prompt, and have a null prediction");
  warn(totals.at_max_new_tokens, fmt::format("replies were cut at --max-new-tokens {}", options.max_new_tokens));
  warn(totals.at_context, fmt::format("replies were cut at the end of the context, {} tokens", options.context));

  const double speed = static_cast<double>(totals.generated_tokens) / seconds;
  Json summary = {{"rows", counts.rows},
                  {"skipped", counts.bad.count},
                  {"cut", totals.at_max_new_tokens.count + totals.at_context.count},
                  {"prompt_tokens", totals.prompt_tokens},
                  {"generated_tokens", totals.generated_tokens},
                  {"load_seconds", load_seconds},
                  {"seconds", seconds},
                  {"tokens_per_second", speed}};
  Message message{.text =
                      fmt::format("Predicted {} row{}: {} prompt tokens and {} generated tokens in {:.2f} s ({:.1f} "
                                  "tokens/s), after {:.2f} s of loading.",
                                  counts.rows, counts.rows == 1 ? "" : "s", totals.prompt_tokens,
                                  totals.generated_tokens, seconds, speed, load_seconds)};
  if (options.sampling.temperature > 0) {
    summary["seed"] = options.sampling.seed;
    message.text += fmt::format(" The seed was {}.", options.sampling.seed);
  }
  if (prints_json_messages()) {
    Json json = to_json(message);
    json["summary"] = summary;
    std::cerr << json_line(json) + "\n";
  } else {
    line.print(message);
  }
}

}  // namespace

void predict(const Arguments& arguments) {
  const Clock::time_point start = Clock::now();
  if (arguments.field.empty()) throw InputError("--field needs a name.");
  ProgressLine line;
  PredictOutput output(arguments, line);
  SavedModel model = open_model(arguments, line);
  require_text_model(model, arguments.subject);
  const std::string run_encoding = model.recipe.data.encoding;
  apply_data_settings(model.recipe, arguments.overrides);
  if (run_encoding != "auto" && model.recipe.data.encoding == run_encoding) {
    line.notice(
        fmt::format("The run's data.encoding is {}. If this file is UTF-8, add data.encoding=auto.", run_encoding));
  }
  GenerateOptions options = generate_options(model, arguments, {});
  const PromptFile file(arguments.file, model.recipe, model.source.text(), model.source.spec.decoder(),
                        {.system = arguments.system, .raw = arguments.raw, .added_field = arguments.field});
  const RowCounts counts = check_rows(file, arguments.file, model.recipe.data, line);
  if (counts.bad.count > 0) line.notice(skipped_notice(counts.bad, "row"));

  try {
    with_executor(model, arguments, line, [&](Executor& executor) {
      const double load_seconds = seconds_since(start);
      const std::atomic<bool>& is_stopped = catch_stop_signals();
      const ProgressSink progress = line.sink();
      const auto after_step = [&] {
        if (is_stopped && output.lines() < counts.rows) throw FinalError("Interrupted.");
        progress({"Predicting", output.lines(), counts.rows});
      };
      const GenerationLimits& limits = executor.plan().generation;
      require_room(counts, limits, arguments.file);
      options.context = std::min(options.context, limits.cache_tokens);
      output.open();
      TextGenerator generator(executor, model.source.text());
      Predictor predictor(generator, options, limits.sequences, arguments, output, after_step);
      const Totals totals = predict_rows(file, counts.rows, predictor, arguments.file);
      const double seconds = seconds_since(start) - load_seconds;
      output.finish();
      report(counts, totals, options, load_seconds, seconds, line);
    });
  } catch (const std::exception&) {
    if (const std::string kept = output.describe_kept(); !kept.empty()) line.notice(kept);
    throw;
  }
}

}  // namespace trainyard::engine
