#include <QTest>
#include <random>

#include "support/registry.h"
#include "support/scratch.h"
#include "weights/safetensors.h"

// The samples were written by torch.save and by safetensors from one dictionary: `whole` is 0 to 11 in three rows, and
// `view` is whole[1:, 1:] transposed. tests/parity/test_weight_files.py compares entire models with PyTorch.

namespace trainyard::testing {
namespace {

using namespace std::string_literals;
using Numbers = std::vector<std::int16_t>;

constexpr std::array kSamples = {"archive.bin", "old.bin", "protocol-4.bin", "zip64.bin", "model.safetensors"};

std::string sample(const char* name) { return read_file(fs::path(WEIGHT_SAMPLES) / name); }

Numbers numbers_of(const TensorReader& reader, const std::string& name, std::int64_t first, std::size_t count) {
  Numbers numbers(count);
  reader.read(name, 2 * first, std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

QString opening_error(const fs::path& file) {
  return input_error_of([&] { return TensorReader({file}); });
}

/// Wraps a pickled dictionary in torch's legacy format.
std::string legacy_format(const std::string& pickle) {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.}." + pickle + "].";
}

}  // namespace

class WeightFilesTest : public QObject {
  Q_OBJECT

 private slots:
  void everyFormatGivesTheSameTensors() {
    for (const char* name : kSamples) {
      const TensorReader reader({fs::path(WEIGHT_SAMPLES) / name});
      QCOMPARE(reader.tensors().size(), 4);
      QCOMPARE(reader.find("view")->shape, (std::vector<std::int64_t>{3, 2}));
      QCOMPARE(reader.find("parameter")->dtype, "BF16");
      QCOMPARE(reader.find("empty")->bytes(), 0);
      QCOMPARE(numbers_of(reader, "whole", 9, 3), (Numbers{9, 10, 11}));
      QCOMPARE(numbers_of(reader, "view", 0, 6), (Numbers{5, 9, 6, 10, 7, 11}));
      QCOMPARE(numbers_of(reader, "view", 3, 2), (Numbers{10, 7}));
    }
  }

  void anArchivesFolderMayHaveANonAsciiName() {
    Scratch scratch;
    std::string bytes = sample("archive.bin");
    // The first member's name follows its 30-byte header. torch.save flags names as UTF-8.
    const std::string folder = bytes.substr(30, bytes.find('/', 30) - 29);
    for (std::size_t at = bytes.find(folder); at != std::string::npos; at = bytes.find(folder))
      bytes.replace(at, 2, "é");
    const TensorReader reader({scratch.write("a.bin", bytes)});
    QCOMPARE(numbers_of(reader, "whole", 9, 3), (Numbers{9, 10, 11}));
  }

  void aTruncatedFileIsRejected() {
    Scratch scratch;
    for (const char* name : kSamples) {
      const fs::path file = scratch.write(name, sample(name));
      for (std::size_t size = fs::file_size(file); size-- > 0;) {
        fs::resize_file(file, size);
        QVERIFY2(!opening_error(file).isEmpty(), qPrintable(QString("%1 cut to %2").arg(name).arg(size)));
      }
    }
  }

  void aDamagedFileIsRejectedOrFullyReadable() {
    Scratch scratch;
    std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
    for (const char* name : kSamples) {
      const std::string whole = sample(name);
      int opened = 0;
      constexpr int kTrials = 1000;
      for (int trial = 0; trial < kTrials; ++trial) {
        std::string bytes = whole;
        for (int change = 0; change <= trial % 3; ++change)
          bytes[random() % bytes.size()] = static_cast<char>(random());
        const fs::path file = scratch.write(name, bytes);
        if (!opening_error(file).isEmpty()) continue;
        ++opened;
        const TensorReader reader({file});
        for (const StoredTensor& tensor : reader.tensors()) {
          std::vector<std::byte> all(tensor.bytes());
          reader.read(tensor.name, 0, all);
        }
      }
      QVERIFY(opened > 0 && opened < kTrials);
    }
  }

  void randomSafetensorsReadBackAsWritten() {
    Scratch scratch;
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
    for (int trial = 0; trial < 40; ++trial) {
      std::vector<StoredTensor> tensors;
      std::vector<std::vector<std::byte>> contents;
      for (int i = 0; i <= trial % 6; ++i) {
        // Brackets and quotes in a name must not count as nesting.
        StoredTensor tensor{std::string(random() % 40, '[') + "\"\\é" + std::to_string(i), i % 2 == 0 ? "BF16" : "I64"};
        tensor.shape.resize(random() % 4);
        std::ranges::generate(tensor.shape, [&] { return random() % 5; });
        std::ranges::generate(contents.emplace_back(tensor.bytes()), [&] { return static_cast<std::byte>(random()); });
        tensors.push_back(tensor);
      }
      const fs::path file = scratch.path() / (std::to_string(trial) + ".safetensors");
      SafetensorsWriter writer(file, tensors);
      for (const auto& content : contents) writer.write(content);
      writer.finish();

      const TensorReader reader({file});
      for (std::size_t i = 0; i < tensors.size(); ++i) {
        std::vector<std::byte> bytes(reader.find(tensors[i].name)->bytes());
        reader.read(tensors[i].name, 0, bytes);
        QCOMPARE(reader.find(tensors[i].name)->shape, tensors[i].shape);
        QVERIFY(bytes == contents[i]);
      }
    }
  }

  void rejectsFilesBeyondTheLimits() {
    Scratch scratch;
    VERIFY_CONTAINS(opening_error(scratch.write("a.safetensors", "\x01\xe1\xf5\x05\0\0\0\0"s)), "100000000 bytes");
    VERIFY_CONTAINS(opening_error(scratch.write("a.safetensors", "\x40\0\0\0\0\0\0\0"s + std::string(64, '['))),
                    "nested more than 16 deep");
    VERIFY_CONTAINS(opening_error(scratch.write("a.bin", legacy_format(std::string(4'000'001, '(')))),
                    "more than 4000000 pickle instructions");
  }

  void rejectsAHugeZipDirectory() {
    Scratch scratch;
    const std::string entry = "PK\1\2" + std::string(24, '\0') + "\xff\xff" + std::string(16 + 0xffff, '\0');
    std::string bytes = "PK\3\4" + std::string(26, '\0');
    for (int i = 0; i < 1536; ++i) bytes += entry;
    // The end record: 1536 entries that take 100,732,416 bytes from offset 30.
    bytes += "PK\5\6\0\0\0\0\0\6\0\6\0\x0e\1\6\x1e\0\0\0\0\0"s;
    VERIFY_CONTAINS(opening_error(scratch.write("a.bin", bytes)), "more than 100000000 bytes");
  }

  void survivesDeepAndCircularObjects() {
    Scratch scratch;
    const std::string deep = "N" + std::string(500'000, '\x85') + ".";
    VERIFY_CONTAINS(opening_error(scratch.write("a.bin", legacy_format(deep))), "not a dictionary of tensors");
    const std::string holds_itself = "}q\0h\0h\0s."s;
    VERIFY_CONTAINS(opening_error(scratch.write("a.bin", legacy_format(holds_itself))), "not a dictionary of tensors");
  }

  void namesWhatAPickleWouldCall() {
    Scratch scratch;
    VERIFY_CONTAINS(opening_error(scratch.write("a.bin", legacy_format("cbuiltins\nprint\n)R."))),
                    "call builtins.print");
  }
};

TRAINYARD_TEST(WeightFilesTest)

}  // namespace trainyard::testing

#include "weight_files_test.moc"
