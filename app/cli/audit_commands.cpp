#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <limits>
#include <set>

#include <map>
#include "audit/audit.h"
#include "audit/retrain.h"
#include "base/files.h"
#include "base/format.h"
#include "commands.h"
#include "launch/ranks/stop_signals.h"
#include "printing.h"
#include "scoring/one_line.h"
#include "terminal/progress_line.h"

namespace trainyard::cli {
namespace {

constexpr std::int64_t kAllTexts = std::numeric_limits<std::int64_t>::max();
/// Bounds the memory and the output for a large dataset.
constexpr std::int64_t kMaxJsonTexts = 100'000;
constexpr std::int64_t kShownPerKind = 5;

/// Returns the first sample of each row that --line names.
std::set<std::int64_t> rows_at(const Audit& audit, const std::vector<std::string>& places) {
  std::map<std::string, std::set<std::int64_t>> matches;
  for (const std::string& place : places) matches[place];
  const Dataset& train = audit.job.train;
  for (const std::int64_t sample : train.row_starts()) {
    const SampleOrigin origin = train.origin(sample);
    const std::string line = std::to_string(origin.line);
    for (const std::string& name :
         {line, short_place(origin), origin.line > 0 ? origin.file + ":" + line : origin.file}) {
      if (const auto found = matches.find(name); found != matches.end()) found->second.insert(sample);
    }
  }
  std::set<std::int64_t> rows;
  for (const auto& [place, samples] : matches) {
    if (samples.empty()) throw InputError(fmt::format("--line {}: No training row of the run starts there.", place));
    if (samples.size() > 1) {
      throw InputError(
          fmt::format("--line {}: {} rows start there. Add the file's name or path, as in {}, or use --top.", place,
                      samples.size(), short_place(train.origin(*samples.begin()))));
    }
    rows.insert(*samples.begin());
  }
  return rows;
}

std::vector<Flag> chosen_flags(const Audit& audit, const AuditArguments& given, const std::set<FindingKind>& kinds) {
  std::vector<Flag> flags = audit.flags;
  if (!kinds.empty()) std::erase_if(flags, [&](const Flag& flag) { return !kinds.contains(flag.kind); });
  if (!given.lines.empty()) {
    const std::set<std::int64_t> rows = rows_at(audit, given.lines);
    std::erase_if(flags, [&](const Flag& flag) { return !rows.contains(flag.sample); });
    for (const std::int64_t row : rows) {
      if (std::ranges::find(flags, row, &Flag::sample) != flags.end()) continue;
      throw InputError(fmt::format("--line: The audit has no finding{} for {}.", kinds.empty() ? "" : " of that kind",
                                   short_place(audit.origins.at(row))));
    }
  }
  if (given.top && *given.top < std::ssize(flags)) flags.resize(*given.top);
  return flags;
}

std::vector<Flag> suspects(std::vector<Flag> flags) {
  std::erase_if(flags, [](const Flag& flag) { return !flag.is_suspect; });
  return flags;
}

std::vector<Flag> first_of_each_kind(std::vector<Flag> flags) {
  std::map<FindingKind, std::int64_t> counts;
  std::erase_if(flags, [&](const Flag& flag) { return ++counts[flag.kind] > kShownPerKind; });
  return flags;
}

/// Prints a finding on each line, as it is made.
void print_json(const Audit& audit, const std::vector<Flag>& flags) {
  const char* before = "[\n";
  for_each_finding(audit, flags, kMaxJsonTexts, [&](const Finding& finding) {
    std::cout << std::exchange(before, ",\n") << json_line(to_json(finding));
  });
  std::cout << (flags.empty() ? "[]\n" : "\n]\n");
}

void print_counts(const Audit& audit) {
  print_row("Rows", std::to_string(audit.rows));
  for (const std::string_view name : kFindingKinds) {
    const FindingKind kind = finding_kind_named(name);
    if (kind == FindingKind::kHighLoss && row_kind(audit.job.recipe.task) == RowKind::kPrompts) continue;
    const auto count =
        std::ranges::count_if(audit.flags, [&](const Flag& flag) { return flag.kind == kind && flag.is_suspect; });
    print_row(std::string(title_of(kind)).c_str(), count == 0 ? "none" : fmt::format("{} suspect", count));
  }
}

void print_text(const char* label, const std::string& text) {
  constexpr int kColumns = 100;
  if (!text.empty()) print_row(label, one_line(text, kColumns));
}

void print_finding(const Finding& finding) {
  constexpr int kHeadingColumns = 700;  // Room for two file names.
  std::cout << "\n";
  print_row(std::string(title_of(finding.kind)).c_str(),
            one_line(short_place(finding.origin) + ": " + explain(finding), kHeadingColumns));
  print_text("  Input", finding.prompt);
  if (finding.rejected) {
    print_text("  Chosen", finding.reference);
    print_text("  Rejected", *finding.rejected);
    return;
  }
  print_text(!finding.label ? "  Answer" : *finding.label ? "  Rated good" : "  Rated bad", finding.reference);
  if (finding.related_reference != finding.reference) print_text("  The other", finding.related_reference);
}

void exclude(const Audit& audit, const std::vector<Flag>& flags, const fs::path& file) {
  std::vector<std::string> entries;
  for_each_finding(audit, flags, kAllTexts, [&](const Finding& finding) { entries.push_back(finding.exclusion); });
  if (entries.empty()) {
    print_notice(fmt::format("There is nothing to exclude, so {} was not written.", file.string()));
    return;
  }
  const fs::path& run = audit.job.recipe.output;
  const std::size_t count = write_exclude_file(run, entries, file);
  std::string command = "trainyard";
  for (const std::string& word : retrain_arguments(run, file, next_run_path(run))) command += " " + shell_quote(word);
  print_info(fmt::format("\nWrote {} new {} to {}. To train without those rows:\n{}", count,
                         count == 1 ? "entry" : "entries", file.string(), command));
}

Audit run_with_progress(const Arguments& arguments) {
  ProgressLine line;
  // Stopping by an exception lets the model's pass end its ranks and remove its files.
  const StopSignals& signals = install_stop_handlers();
  const auto progress = [&, show = line.sink()](const Progress& step) {
    if (signals.any) throw std::runtime_error("Interrupted.");
    show(step);
  };
  Audit audit = audit_run(arguments.subject, {!arguments.audit.no_model, arguments.audit.from}, progress);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_DFL);
  if (signals.any) throw std::runtime_error("Interrupted.");
  for (const std::string& notice : audit.job.notices) line.notice(notice);
  // As skipped inputs, which the window shows beside the result.
  for (const std::string& gap : audit.gaps) {
    line.print({.kind = MessageKind::kNotice, .text = gap, .error = ErrorInfo{.message = gap}});
  }
  return audit;
}

}  // namespace

void audit(const Arguments& arguments) {
  const AuditArguments& given = arguments.audit;
  std::set<FindingKind> kinds;
  for (const std::string& name : given.kinds) kinds.insert(finding_kind_named(name));
  if (given.exclude) require_new_exclude_file(*given.exclude);

  const Audit result = run_with_progress(arguments);
  const std::vector<Flag> flags = chosen_flags(result, given, kinds);
  const bool names_rows = given.top || !given.lines.empty();
  const std::vector<Flag> picked = names_rows ? flags : suspects(flags);
  if (arguments.json) {
    print_json(result, flags);
  } else {
    print_counts(result);
    const std::vector<Flag> shown = names_rows ? picked : first_of_each_kind(picked);
    for_each_finding(result, shown, kAllTexts, print_finding);
    if (shown.size() < picked.size()) {
      std::cout << fmt::format("\n{} more are suspect. --top N, --kind KIND and --json show them.\n",
                               picked.size() - shown.size());
    }
    if (!picked.empty() && !given.exclude) std::cout << "\nTo train without such rows, add --exclude FILE.\n";
    std::cout.flush();
  }
  if (given.exclude) exclude(result, picked, *given.exclude);
}

}  // namespace trainyard::cli
