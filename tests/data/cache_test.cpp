#include <fmt/format.h>
#include <fmt/ranges.h>

#include <QTest>
#include <atomic>
#include <fstream>
#include <future>
#include <set>

#include "base/hash.h"
#include "data/cache/cache_folder.h"
#include "modalities/text/text_samples.h"
#include "samples.h"
#include "support/registry.h"

namespace trainyard::testing {

class CacheTest : public QObject {
  Q_OBJECT

  CacheEntry open(char digit, std::size_t bytes = 100) {
    const auto build = [&](const fs::path& folder) {
      ++builds_;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      replace_file(folder / "array", std::string(bytes, digit));
      return Json{{"digit", digit}};
    };
    return CacheEntry::open(std::string(16, digit), build, {});
  }

  [[nodiscard]] static std::string listing() {
    std::set<std::string> names;
    for (const auto& item : fs::directory_iterator(data_cache_folder())) names.insert(item.path().filename());
    return fmt::format("{}", fmt::join(names, " "));
  }

  std::unique_ptr<Scratch> scratch_;
  QByteArray usual_folder_;
  std::atomic<int> builds_ = 0;

 private slots:
  void initTestCase() { usual_folder_ = qgetenv("TRAINYARD_DATA_CACHE"); }

  void init() {
    scratch_ = std::make_unique<Scratch>();
    qputenv("TRAINYARD_DATA_CACHE", (scratch_->path() / "cache").c_str());
    builds_ = 0;
  }

  void cleanup() {
    qputenv("TRAINYARD_DATA_CACHE", usual_folder_);
    qunsetenv("TRAINYARD_DATA_CACHE_GB");
  }

  void concurrentRequestsBuildOnce() {
    std::vector<std::future<CacheEntry>> askers(6);
    for (auto& asker : askers) asker = std::async(std::launch::async, [&] { return open('a'); });
    for (auto& asker : askers) QCOMPARE(asker.get().array<char>("array").size(), 100);
    QCOMPARE(builds_.load(), 1);
    QCOMPARE(listing(), "aaaaaaaaaaaaaaaa.entry");
  }

  void aDamagedEntryIsBuiltAgain() {
    constexpr std::size_t kLarge = 2'000'000;  // Large enough for its checksum to be cached.
    const fs::path entry = data_cache_folder() / "aaaaaaaaaaaaaaaa.entry";
    const auto overwrite = [&](const char* name, std::streamoff offset) {
      std::fstream(entry / name, std::ios::in | std::ios::out).seekp(offset).put('7');
    };
    const std::vector<std::function<void()>> harms = {
        [&] { overwrite("array", 5); }, [&] { fs::resize_file(entry / "array", 9); },
        [&] { fs::remove(entry / "array"); }, [&] { overwrite("manifest", 34); },
        [&] { fs::remove(entry / "manifest"); }};
    open('a', kLarge);
    for (const auto& harm : harms) {
      builds_ = 0;
      harm();
      const CacheEntry again = open('a', kLarge);
      QCOMPARE(std::ranges::count(again.array<char>("array"), 'a'), kLarge);
      QCOMPARE(open('a').metadata().at("digit").get<char>(), 'a');
      QCOMPARE(builds_.load(), 1);
    }
  }

  void leastRecentlyUsedEntriesAreEvictedUnlessOpen() {
    qputenv("TRAINYARD_DATA_CACHE_GB", "0.000025");
    scratch_->write("cache/eeeeeeeeeeeeeeee.draft-killed/array", "x");
    scratch_->write("cache/notes.entry/mine", "x");
    const CacheEntry in_use = open('a', 10'000);
    open('b', 10'000);
    open('c', 10'000);
    QTest::qSleep(20);
    open('b');
    open('d', 10'000);
    QCOMPARE(listing(), "aaaaaaaaaaaaaaaa.entry bbbbbbbbbbbbbbbb.entry dddddddddddddddd.entry notes.entry");
  }

  void aFailedBuildLeavesNothing() {
    QVERIFY(!input_error_of([] { load_file("a.jsonl", "{"); }).isEmpty());
    QCOMPARE(listing(), "");
  }

  void dataLoadsWhereTheCacheCannotBeWritten() {
    scratch_->write("cache", "A file is in the folder's place.");
    const Dataset dataset = load_file("a.jsonl", R"({"input_ids": [1, 2]})");
    QCOMPARE(dataset.as<TextSamples>().sample(0).input_ids, (std::vector<Token>{1, 2}));
    VERIFY_CONTAINS(dataset.notices().at(0).c_str(), "TRAINYARD_DATA_CACHE");
  }

  void aChangedLargeFileIsRehashedEvenIfItsMtimeIsRestored() {
    const fs::path file = scratch_->write("large", std::string(2'000'000, 'a'));
    const auto written = fs::last_write_time(file);
    const std::string before = content_hash(file);
    std::fstream(file, std::ios::in | std::ios::out).put('b');
    fs::last_write_time(file, written);
    QVERIFY(content_hash(file) != before);
    QCOMPARE(content_hash(file), hash_file(file));
  }

  void theKeyDependsOnContentAndSettingsButNotNames() {
    const auto key = [](const std::string& content, const Recipe& recipe) {
      return load_file("a.txt", content, recipe).as<TextSamples>().entry().key();
    };
    const std::set keys = {key("ab", {}),
                           key("ac", {}),
                           key("ab", {.task = Task::kPretrain}),
                           key("ab", {.data = {.encoding = "latin1"}}),
                           key("ab", {.data = {.delimiter = "tab"}}),
                           key("ab", {.data = {.columns = {{"text", "text"}}}}),
                           key("ab", {.data = {.max_length = 2}}),
                           key("ab", {.data = {.on_bad_row = BadRowPolicy::kSkip}}),
                           key("ab", {.data = {.on_long_row = LongRowPolicy::kDrop}})};
    QCOMPARE(keys.size(), 9);

    const Recipe cutting{.data = {.max_length = 2, .shuffle = false}};
    const Dataset moved = load_file("moved.txt", "ab", cutting);
    QVERIFY(keys.contains(moved.as<TextSamples>().entry().key()));
    VERIFY_CONTAINS(moved.notices().at(0).c_str(), "moved.txt:1.");
    VERIFY_CONTAINS(moved.origin(0).file.c_str(), "moved.txt");
  }
};

TRAINYARD_TEST(CacheTest)

}  // namespace trainyard::testing

#include "cache_test.moc"
