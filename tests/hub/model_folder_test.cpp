#include <QTest>
#include <future>
#include <latch>

#include "base/files.h"
#include "hub/environment.h"
#include "hub/model_folder.h"
#include "local_hub.h"
#include "support/registry.h"
#include "support/scratch.h"

namespace trainyard::testing {
namespace {

using Files = std::map<std::string, std::string>;
using Texts = std::vector<std::string>;

std::string weights() {
  std::string bytes;
  for (int i = 0; bytes.size() < 100'000; ++i) bytes += std::to_string(i);
  return bytes;
}

Files plain_model() {
  return {{"config.json", "{}"},       {"tokenizer.json", "[1]"},        {"tokenizer_config.json", "[2]"},
          {"chat_template.jinja", ""}, {"model.safetensors", weights()}, {"pytorch_model.bin", "unwanted"}};
}

bool gets_weights(const Request& request) { return request.method == "GET" && request.path.ends_with(".safetensors"); }

/// The Range header of each request for the weights.
Texts weight_ranges(std::vector<Request> requests) {
  Texts ranges;
  for (Request& request : requests) {
    if (gets_weights(request)) ranges.push_back(request.headers["range"]);
  }
  return ranges;
}

void set(const char* name, const std::string& value) { qputenv(name, QByteArray::fromStdString(value)); }

fs::path fetch(ModelFiles files = ModelFiles::kAll, const ProgressSink& progress = {}) {
  return find_model_folder("model.source", "owner/model", files, progress);
}

QString fetch_error(const std::string& source = "owner/model") {
  return input_error_of([&] { find_model_folder("model.source", source, ModelFiles::kAll, {}); });
}

}  // namespace

class ModelFolderTest : public QObject {
  Q_OBJECT

  void serve(Files files) {
    hub_ = std::make_unique<LocalHub>(std::move(files));
    set("HF_ENDPOINT", hub_->url() + "/");
  }

  [[nodiscard]] fs::path repository() const { return home_->path() / ".cache/huggingface/hub/models--owner--model"; }
  [[nodiscard]] fs::path partial() const {
    return repository() / "blobs" / (LocalHub::etag(weights()) + ".incomplete");
  }

  std::unique_ptr<Scratch> home_;
  std::unique_ptr<LocalHub> hub_;

 private slots:
  void init() {
    for (const char* name :
         {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      qunsetenv(name);
    }
    home_ = std::make_unique<Scratch>();
    set("HOME", home_->path());
    set("no_proxy", "127.0.0.1");
    set("HF_HUB_ETAG_TIMEOUT", "1500000000");
    set("HF_HUB_DOWNLOAD_TIMEOUT", "120");
    serve(plain_model());
  }

  void fillsTheStandardLayout() {
    Progress last;
    const fs::path folder = fetch(ModelFiles::kAll, [&](const Progress& progress) { last = progress; });

    const std::string etag = LocalHub::etag(weights());
    QCOMPARE(folder, repository() / "snapshots" / LocalHub::kCommit);
    QCOMPARE(read_file(repository() / "refs/main"), LocalHub::kCommit);
    QCOMPARE(fs::read_symlink(folder / "model.safetensors"), "../../blobs/" + etag);
    QCOMPARE(read_file(folder / "model.safetensors"), weights());
    QCOMPARE(read_file(folder / "chat_template.jinja"), "");
    QVERIFY(fs::exists(repository() / ".no_exist" / LocalHub::kCommit / "generation_config.json"));
    QVERIFY(fs::exists(repository() / ".no_exist" / LocalHub::kCommit / "additional_chat_templates/tool_use.jinja"));
    QVERIFY(fs::exists(repository() / "../.locks/models--owner--model" / (etag + ".lock")));
    QVERIFY(!fs::exists(folder / "pytorch_model.bin"));
    QCOMPARE(last.task, "Downloading model.safetensors");
    QCOMPARE(last.done, std::ssize(weights()));
    QCOMPARE(last.total, last.done);
  }

  void aCachedModelNeedsNoRequest() {
    const fs::path folder = fetch();
    hub_->take_requests();
    QCOMPARE(fetch(), folder);
    QVERIFY(hub_->take_requests().empty());
  }

  void weightsComeLaterFromTheSameCommit() {
    QVERIFY(!fs::exists(fetch(ModelFiles::kConfigs) / "model.safetensors"));
    hub_->take_requests();
    fetch();
    const auto requests = hub_->take_requests();
    QCOMPARE(requests.size(), 2);
    for (const Request& request : requests) {
      QCOMPARE(request.path, std::string("/owner/model/resolve/") + LocalHub::kCommit + "/model.safetensors");
    }
  }

  void fetchesTheShardsOfAnIndex() {
    serve({{"config.json", "{}"},
           {"model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"},
           {"1.safetensors", "one"},
           {"2.safetensors", "two"}});
    QCOMPARE(read_file(fetch() / "2.safetensors"), "two");
    QCOMPARE(weight_ranges(hub_->take_requests()).size(), 2);
    fetch();
    QVERIFY(hub_->take_requests().empty());
  }

  void fetchesAProcessorAndNoSecondCopyOfTheWeights() {
    serve({{"config.json", R"({"text_config": {}})"},
           {"preprocessor_config.json", "[3]"},
           {"model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors"}})"},
           {"1.safetensors", "one"},
           {"consolidated.safetensors", "unwanted"},
           {"original/model.safetensors", "unwanted"}});
    QCOMPARE(read_file(fetch() / "preprocessor_config.json"), "[3]");
    QCOMPARE(weight_ranges(hub_->take_requests()).size(), 1);
    fetch();
    QVERIFY(hub_->take_requests().empty());
  }

  void retriesWhileDroppedConnectionsMakeProgress() {
    hub_->meddle([](const Request& /*request*/, Reply& reply) { reply.cut_after = 20'001; });
    QCOMPARE(read_file(fetch() / "model.safetensors"), weights());
    QCOMPARE(weight_ranges(hub_->take_requests()),
             (Texts{"", "bytes=20001-", "bytes=40002-", "bytes=60003-", "bytes=80004-"}));
  }

  void aFailedDownloadIsResumedByTheNextCall() {
    hub_->meddle([](const Request& request, Reply& reply) {
      if (gets_weights(request)) reply.cut_after = 500;
      if (request.headers.contains("range")) reply = {503, {{"Retry-After", "3600"}}, "Busy"};
    });
    VERIFY_CONTAINS(fetch_error(), "[model.source] Cannot download owner/model");
    QCOMPARE(read_file(partial()), weights().substr(0, 500));

    hub_->meddle({});
    hub_->take_requests();
    QCOMPARE(read_file(fetch() / "model.safetensors"), weights());
    QCOMPARE(weight_ranges(hub_->take_requests()), Texts{"bytes=500-"});
    QVERIFY(!fs::exists(partial()));
  }

  void startsAgainWhereTheServerIgnoresTheRange() {
    home_->write(partial(), weights().substr(0, 500));
    hub_->meddle([](const Request& request, Reply& reply) {
      if (gets_weights(request)) reply = {.body = weights()};
    });
    QCOMPARE(read_file(fetch() / "model.safetensors"), weights());
  }

  void aFileOfTheWrongSizeIsNotKept() {
    hub_->meddle([](const Request& request, Reply& reply) {
      if (gets_weights(request)) reply = {.body = "<html>Please sign in</html>"};
    });
    VERIFY_CONTAINS(fetch_error(), "model.safetensors ended after 27 of");
    hub_->meddle({});
    QCOMPARE(read_file(fetch() / "model.safetensors"), weights());
  }

  void theTokenStaysWithTheHub() {
    LocalHub storage(plain_model());
    home_->write(".cache/huggingface/token", "hf_example\n");
    hub_->meddle([&](const Request& request, Reply& reply) {
      if (!request.path.ends_with(".safetensors")) return;
      reply = {302,
               {{"Location", storage.url() + request.path},
                {"X-Repo-Commit", LocalHub::kCommit},
                {"X-Linked-Etag", "\"linked\""},
                {"X-Linked-Size", std::to_string(weights().size())}},
               "Found"};
    });
    fetch();

    QCOMPARE(read_file(repository() / "blobs/linked"), weights());
    for (Request& request : hub_->take_requests()) QCOMPARE(request.headers["authorization"], "Bearer hf_example");
    const auto stored = storage.take_requests();
    QCOMPARE(stored.size(), 1);
    QVERIFY(!stored[0].headers.contains("authorization"));
  }

  void onlyTheEndpointAndTheHubAreTrusted() {
    const HubEnvironment mirror{.endpoint = "http://me:secret@Mirror.example/hf"};
    for (const char* url : {"http://mirror.example:80/a", "https://mirror.example/a", "https://huggingface.co/a",
                            "https://HF.co:443/a"}) {
      QVERIFY2(mirror.trusts(url), url);
    }
    for (const char* url : {"http://mirror.example:81/a", "http://huggingface.co/a", "https://cdn.huggingface.co/a",
                            "https://huggingface.co.example/a", "https://huggingface.co@example.org/a", ""}) {
      QVERIFY2(!mirror.trusts(url), url);
    }
    QVERIFY(!HubEnvironment{.endpoint = "https://mirror.example"}.trusts("http://mirror.example/a"));
    QCOMPARE(mirror.redacted_endpoint(), "http://Mirror.example/hf");
  }

  void followsARenamedModel() {
    hub_->meddle([](const Request& request, Reply& reply) {
      if (request.path.starts_with("/model/")) reply = {307, {{"Location", "/owner" + request.path}}};
    });
    QCOMPARE(read_file(find_model_folder("key", "model", ModelFiles::kAll, {}) / "model.safetensors"), weights());
  }

  void twoDownloadsAtOnceFetchTheWeightsOnce() {
    fetch(ModelFiles::kConfigs);
    std::latch holding(1);
    std::latch waiting(1);
    const auto once = [](std::latch& latch) {
      if (!latch.try_wait()) latch.count_down();
    };
    auto first = std::async(std::launch::async, [&] {
      return fetch(ModelFiles::kAll, [&](const Progress& /*progress*/) {
        once(holding);
        waiting.wait();
      });
    });
    holding.wait();
    std::string task;
    const fs::path second = fetch(ModelFiles::kAll, [&](const Progress& progress) {
      task = progress.task;
      once(waiting);
    });

    QCOMPARE(first.get(), second);
    QCOMPARE(task, "Waiting for another download of model.safetensors");
    QCOMPARE(read_file(second / "model.safetensors"), weights());
    QCOMPARE(weight_ranges(hub_->take_requests()).size(), 1);
  }

  void eachHubErrorHasItsOwnMessage_data() {
    QTest::addColumn<int>("status");
    QTest::addColumn<QString>("code");
    QTest::addColumn<QString>("expected");
    QTest::newRow("anonymous") << 401 << ""
                               << "neither a local folder nor a model";
    QTest::newRow("unknown") << 404 << "RepoNotFound"
                             << "neither a local folder nor a model";
    QTest::newRow("mirror") << 404 << ""
                            << "neither a local folder nor a model";
    QTest::newRow("gated") << 401 << "GatedRepo"
                           << "is gated";
    QTest::newRow("forbidden") << 403 << ""
                               << "refused owner/model (HTTP 403)";
    QTest::newRow("not a hub") << 200 << ""
                               << "sign-in page";
  }

  void eachHubErrorHasItsOwnMessage() {
    QFETCH(const int, status);
    QFETCH(const QString, code);
    QFETCH(const QString, expected);
    hub_->meddle([&](const Request& /*request*/, Reply& reply) {
      reply = {.status = status};
      if (!code.isEmpty()) reply.headers["X-Error-Code"] = code.toStdString();
    });
    const QString message = fetch_error();
    VERIFY_CONTAINS(message, expected);
    QVERIFY(!fs::exists(repository()));
  }

  void fetchesOlderFilesWhereTheNewerAreMissing() {
    const Files files = {{"config.json", "{}"},
                         {"qwen.tiktoken", "ranks"},
                         {"vocab.json", "{ }"},
                         {"merges.txt", "merges"},
                         {"tokenizer.model", "pieces"},
                         {"pytorch_model.bin.index.json", R"({"weight_map": {"a": "1.bin"}})"},
                         {"1.bin", "one"}};
    serve(files);
    const fs::path folder = fetch();
    for (const auto& [name, content] : files) QCOMPARE(read_file(folder / name), content);
    hub_->take_requests();
    fetch();
    QVERIFY(hub_->take_requests().empty());
  }

  void fetchesAnAdapter() {
    serve({{"adapter_config.json", "{}"}, {"adapter_model.bin", "pickle"}});
    QCOMPARE(read_file(fetch(ModelFiles::kAdapter) / "adapter_model.bin"), "pickle");
  }

  void rejectsAModelWithoutSupportedWeights() {
    serve({{"config.json", "{}"}, {"model.gguf", "GGUF"}});
    VERIFY_CONTAINS(fetch_error(), "has no weights in a supported format");
  }

  void aDownloadMustHaveTheHubsHash_data() {
    QTest::addColumn<QString>("etag");
    // Of "abc", by sha256sum and by git hash-object.
    QTest::newRow("large") << "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    QTest::newRow("small") << "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f";
  }

  void aDownloadMustHaveTheHubsHash() {
    QFETCH(const QString, etag);
    serve({{"config.json", "{}"}, {"model.safetensors", "abc"}});
    int damaged = 0;
    hub_->meddle([&](const Request& request, Reply& reply) {
      if (request.path.ends_with(".safetensors")) reply.headers["ETag"] = etag.toStdString();
      // More failures than one call retries.
      if (gets_weights(request) && ++damaged <= 7) reply.body = "abd";
    });
    VERIFY_CONTAINS(fetch_error(), "model.safetensors arrived damaged");
    QCOMPARE(read_file(fetch() / "model.safetensors"), "abc");
  }

  void offlineUsesOnlyTheCache() {
    set("HF_HUB_OFFLINE", "Yes");
    VERIFY_CONTAINS(fetch_error(), "HF_HUB_OFFLINE");
    try {
      fetch();
      QFAIL("An uncached model was found offline.");
    } catch (const SettingError& error) {
      QVERIFY(error.info().kind == ErrorKind::kNeedsDownload);
    }
    QVERIFY(hub_->take_requests().empty());

    set("HF_HUB_OFFLINE", "0");
    const fs::path folder = fetch();
    fs::remove_all(repository() / ".no_exist");  // As another tool may leave it.
    hub_->take_requests();
    set("HF_HUB_OFFLINE", "1");
    QCOMPARE(fetch(), folder);
    QVERIFY(hub_->take_requests().empty());
  }

  void pathsAreNeverLookedUp() {
    QCOMPARE(find_model_folder("key", home_->path(), ModelFiles::kAll, {}), home_->path());
    VERIFY_CONTAINS(fetch_error(home_->write("config.json", "{}")), "is a file");
    for (const char* source : {"/no/such/model", "./model", "../model", "~/model", "a/b/c", "my model", "", "a/b@",
                               "a/b@../../c", "a/b@/c", "a/b@c d"}) {
      VERIFY_CONTAINS(fetch_error(source), "[model.source] There is no folder");
    }
    QVERIFY(hub_->take_requests().empty());
  }

  void namesACacheThatCannotBeWritten() {
    set("HF_HUB_CACHE", home_->write("file", ""));
    VERIFY_CONTAINS(fetch_error(), "Cannot write owner/model to the cache");
  }

  void theMostSpecificVariableWins() {
    set("XDG_CACHE_HOME", "/xdg");
    QCOMPARE(HubEnvironment::read().cache, "/xdg/huggingface/hub");
    set("HF_HOME", "~/hf");
    QCOMPARE(HubEnvironment::read().cache, home_->path() / "hf/hub");
    set("HUGGINGFACE_HUB_CACHE", "/older");
    QCOMPARE(HubEnvironment::read().cache, "/older");
    set("HF_HUB_CACHE", "/newer");
    QCOMPARE(HubEnvironment::read().cache, "/newer");

    home_->write("hf/token", "stored");
    QCOMPARE(HubEnvironment::read().token, "stored");
    set("HF_TOKEN", " given\r\n");
    QCOMPARE(HubEnvironment::read().token, "given");
  }
};

TRAINYARD_TEST(ModelFolderTest)

}  // namespace trainyard::testing

#include "base/error.h"
#include "model_folder_test.moc"
