#include "modalities/speech/kaldi_lists.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <map>
#include <sstream>

#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "modalities/speech/clips/clip_lists.h"

namespace trainyard {
namespace {

struct Entry {
  std::string rest;
  std::int64_t line = 0;
};

using Table = std::map<std::string, Entry>;

Table read_table(const fs::path& file) {
  Table table;
  for_each_line(file, "", [&](std::int64_t line, std::string_view text) {
    if (text.find('\0') != std::string_view::npos) {
      throw FileError(file, line, "This line is not UTF-8 text.");
    }
    // Ideographic and no-break spaces occur in text that was typed in Chinese or pasted from a web page.
    const std::size_t end =
        std::min({text.find_first_of(" \t"), text.find("\u3000"), text.find("\u00A0"), text.size()});
    std::string_view rest = text.substr(end);
    if (!rest.empty()) rest.remove_prefix(character_start(rest, 1));
    const auto [entry, is_new] =
        table.try_emplace(std::string(text.substr(0, end)), Entry{std::string(trim_whitespace(rest)), line});
    if (!is_new) {
      throw FileError(file, line, fmt::format("The key {} is also on line {}.", entry->first, entry->second.line));
    }
    return true;
  });
  if (table.empty()) throw FileError(file, "The file is empty.");
  return table;
}

std::optional<double> seconds_in(const std::string& word) {
  double seconds = NAN;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, seconds).ptr != end || !std::isfinite(seconds)) return std::nullopt;
  return seconds;
}

/// Parses a line of `segments` into `utterance`, and returns the recording's key.
std::string read_segment(const fs::path& file, const Entry& entry, KaldiUtterance& utterance) {
  std::istringstream stream(entry.rest);
  const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
  const std::optional<double> start = words.size() == 3 ? seconds_in(words[1]) : std::nullopt;
  const std::optional<double> end = words.size() == 3 ? seconds_in(words[2]) : std::nullopt;
  if (!start || !end) {
    throw FileError(file, entry.line,
                    "Expected a key, a recording's key, and a start and an end in seconds, like 1.25.");
  }
  utterance.segment = {*start, *end == -1 ? std::nullopt : end};
  return words[0];
}

void report_unmatched(const std::vector<std::string>& keys, const fs::path& has, const fs::path& lacks,
                      std::vector<std::string>& notices) {
  if (keys.empty()) return;
  notices.push_back(fmt::format("Left out keys that {} has but {} lacks: {}{}.", has.string(), lacks.string(),
                                keys.front(), keys.size() > 1 ? fmt::format(" and {} more", keys.size() - 1) : ""));
}

std::vector<std::string> keys_beyond(const Table& table, const Table& other) {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : table) {
    if (!other.contains(key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace

KaldiCorpus KaldiCorpus::read(const KaldiFiles& files) {
  const bool has_segments = !files.segments.empty();
  const Table recordings = read_table(files.wav_scp);
  const Table transcripts = read_table(files.text);
  const Table segments = has_segments ? read_table(files.segments) : Table();
  const Table& spoken = has_segments ? segments : recordings;
  const fs::path& spoken_file = has_segments ? files.segments : files.wav_scp;

  KaldiCorpus corpus;
  std::vector<std::string> absent_recordings;
  for (const auto& [key, transcript] : transcripts) {
    if (!spoken.contains(key)) continue;
    KaldiUtterance utterance{.key = key, .transcript = transcript.rest, .line = transcript.line};
    const auto recording =
        recordings.find(has_segments ? read_segment(files.segments, segments.at(key), utterance) : key);
    if (recording == recordings.end()) {
      absent_recordings.push_back("the recording of " + key);
    } else {
      utterance.audio = recording->second.rest;
      corpus.utterances.push_back(std::move(utterance));
    }
  }
  if (corpus.utterances.empty()) {
    throw FileError(files.text, fmt::format("None of its keys, such as {}, leads to a recording in {}. Each line of "
                                            "both must begin with a key and a space.",
                                            transcripts.begin()->first, files.wav_scp.string()));
  }
  std::ranges::sort(corpus.utterances, {}, &KaldiUtterance::line);
  report_unmatched(keys_beyond(transcripts, spoken), files.text, spoken_file, corpus.notices);
  report_unmatched(keys_beyond(spoken, transcripts), spoken_file, files.text, corpus.notices);
  report_unmatched(absent_recordings, files.segments, files.wav_scp, corpus.notices);
  return corpus;
}

}  // namespace trainyard
