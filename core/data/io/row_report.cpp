#include "data/io/row_report.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"

namespace trainyard {
namespace {

constexpr std::array kTallies = {std::pair("cut", &RowReport::cut),
                                 std::pair("dropped", &RowReport::dropped),
                                 std::pair("label_free", &RowReport::label_free),
                                 std::pair("malformed", &RowReport::malformed),
                                 std::pair("held_out", &RowReport::held_out),
                                 std::pair("guesses", &RowReport::guesses)};

/// These are written only if they count any row.
constexpr std::array kRareTallies = {
    std::pair("wrong_length", &RowReport::wrong_length), std::pair("identical", &RowReport::identical),
    std::pair("long_prompts", &RowReport::long_prompts), std::pair("excluded", &RowReport::excluded)};

std::string counted(std::int64_t count, const std::string& noun = "row") {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::int64_t unlisted(const RowTally& tally) { return tally.count - std::ssize(tally.first); }

}  // namespace

std::string RowNote::message() const {
  return line > 0 ? fmt::format("{}:{}: {}", file, line, text) : fmt::format("{}: {}", file, text);
}

RowNote note_of(const std::exception_ptr& failure, const std::filesystem::path& file) {
  try {
    std::rethrow_exception(failure);
  } catch (const FileError& error) {
    const ErrorInfo& info = error.info();
    if (info.file != file.string()) throw;
    return {info.file, info.line, info.problem};
  }
}

void RowTally::add(RowNote note) {
  ++count;
  if (first.size() < kMaxListed) first.push_back(std::move(note));
}

std::string RowTally::places() const {
  std::string text;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const bool is_same_file = i > 0 && first[i].file == first[i - 1].file;
    text += i > 0 ? ", " : "";
    text += first[i].line == 0 ? first[i].file
                               : fmt::format("{}{}", is_same_file ? "" : first[i].file + ":", first[i].line);
  }
  return unlisted(*this) > 0 ? fmt::format("{} and {} more", text, unlisted(*this)) : text;
}

std::string skipped_notice(const RowTally& skipped, const std::string& noun) {
  std::string sentence = fmt::format("Skipped {} that could not be read:", counted(skipped.count, noun));
  for (const RowNote& note : skipped.first) sentence += "\n  " + note.message();
  if (unlisted(skipped) > 0) sentence += fmt::format("\n  and {} more.", unlisted(skipped));
  return sentence;
}

std::vector<std::string> RowReport::notices(const DataSettings& settings) const {
  std::vector<std::string> result;
  result.reserve(guesses.first.size());
  for (const RowNote& guess : guesses.first) result.push_back(guess.message());
  if (unlisted(guesses) > 0) result.push_back(fmt::format("There are {} more such notes.", unlisted(guesses)));
  if (cut.count > 0) {
    result.push_back(fmt::format("Truncated {} to data.max_length, {} tokens: {}.", counted(cut.count),
                                 settings.max_length, cut.places()));
  }
  if (dropped.count > 0) {
    const char* reason =
        settings.on_long_row == LongRowPolicy::kDrop ? "of more tokens than" : "with no token to learn among the first";
    result.push_back(fmt::format("Dropped {} {} {} (raise data.max_length): {}.", counted(dropped.count), reason,
                                 settings.max_length, dropped.places()));
  }
  if (long_prompts.count > 0) {
    result.push_back(fmt::format("Dropped {} with no room for an answer within {} tokens (raise data.max_length): {}.",
                                 counted(long_prompts.count, "prompt"), settings.max_length, long_prompts.places()));
  }
  if (identical.count > 0) {
    result.push_back(fmt::format("Dropped {} whose replies are identical, or differ only past data.max_length: {}.",
                                 counted(identical.count, "pair"), identical.places()));
  }
  if (label_free.count > 0) {
    result.push_back(fmt::format("Dropped {} with no assistant reply, text or label to learn: {}.",
                                 counted(label_free.count), label_free.places()));
  }
  if (held_out.count > 0) {
    result.push_back(fmt::format("Left out {} marked as not for training or as part of another split: {}.",
                                 counted(held_out.count), held_out.places()));
  }
  if (malformed.count > 0) result.push_back(skipped_notice(malformed, "row"));
  return result;
}

Json to_json(const RowTally& tally) {
  Json first = Json::array();
  for (const RowNote& note : tally.first) {
    first.push_back({{"file", note.file}, {"line", note.line}});
    if (!note.text.empty()) first.back()["message"] = note.text;
  }
  return {{"count", tally.count}, {"first", first}};
}

RowTally tally_from(const Json& json) {
  RowTally tally{.count = json.at("count")};
  for (const Json& note : json.at("first")) {
    tally.first.push_back({note.at("file"), note.at("line"), note.value("message", "")});
  }
  return tally;
}

Json to_json(const RowReport& report) {
  Json json = {{"read", report.read}, {"chats", report.chats}};
  for (const auto& [name, tally] : kTallies) json[name] = to_json(report.*tally);
  for (const auto& [name, tally] : kRareTallies) {
    if ((report.*tally).count > 0) json[name] = to_json(report.*tally);
  }
  return json;
}

RowReport row_report_from(const Json& json, const std::map<std::string, std::string>& files) {
  RowReport report{.read = json.at("read"), .chats = json.at("chats")};
  const auto read = [&](const char* name, RowTally& tally) {
    tally = tally_from(json.at(name));
    for (RowNote& note : tally.first) note.file = files.at(note.file);
  };
  for (const auto& [name, member] : kTallies) read(name, report.*member);
  for (const auto& [name, member] : kRareTallies) {
    if (json.contains(name)) read(name, report.*member);
  }
  return report;
}

}  // namespace trainyard
