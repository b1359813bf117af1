#include <QTest>

#include "support/registry.h"
#include "support/scratch.h"
#include "weights/safetensors.h"

namespace trainyard::testing {
namespace {

/// Builds a safetensors file by hand: the header's length in 8 little-endian bytes, the header, the data.
std::string file_of(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size() % 256);
  length[1] = static_cast<char>(header.size() / 256);
  return length + header + data;
}

std::string file_of_one(const std::string& name, const std::string& data) {
  return file_of(R"({")" + name + R"(": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}})", data);
}

std::string bytes_of(const TensorReader& reader, const std::string& name, std::int64_t offset, std::size_t count) {
  std::string bytes(count, '\0');
  reader.read(name, offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

QString opening_error(const fs::path& folder) {
  return input_error_of([&] { TensorReader::open_model(folder); });
}

}  // namespace

class SafetensorsTest : public QObject {
  Q_OBJECT

 private slots:
  void readsPartsOfTensors() {
    Scratch scratch;
    const std::string header = R"({"a": {"dtype": "BF16", "shape": [1, 3], "data_offsets": [4, 10]},
        "empty": {"dtype": "F32", "shape": [0, 5], "data_offsets": [4, 4]}, "__metadata__": {"format": "pt"},
        "scalar": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}})";
    const TensorReader reader({scratch.write("file", file_of(header, "0123456789"))});

    QCOMPARE(reader.tensors().size(), 3);
    QCOMPARE(reader.find("a")->shape, (std::vector<std::int64_t>{1, 3}));
    QCOMPARE(reader.find("b"), nullptr);
    QCOMPARE(bytes_of(reader, "a", 2, 4), "6789");
    QCOMPARE(bytes_of(reader, "scalar", 0, 4), "0123");
    QVERIFY_THROWS_EXCEPTION(std::out_of_range, bytes_of(reader, "scalar", 1, 4));
  }

  void writesTheFormat() {
    const Scratch scratch;
    const fs::path path = scratch.path() / "file";
    SafetensorsWriter writer(path, {{"b", "F16", {2}}, {"a", "U8", {1}}});
    const std::string data = "12345";
    writer.write(std::as_bytes(std::span(data).first(3)));
    QVERIFY_THROWS_EXCEPTION(std::logic_error, writer.finish());
    QVERIFY_THROWS_EXCEPTION(std::logic_error, writer.write(std::as_bytes(std::span(data))));
    writer.write(std::as_bytes(std::span(data).last(2)));
    const WrittenFile written = writer.finish();

    std::string header = R"({"__metadata__":{"format":"pt"},"a":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},)"
                         R"("b":{"data_offsets":[0,4],"dtype":"F16","shape":[2]}})";
    while (header.size() % 8 != 0) header += ' ';
    QCOMPARE(read_file(path), file_of(header, data));
    QCOMPARE(written.bytes, fs::file_size(path));
    QCOMPARE(written.checksum, hash_file(path));
  }

  void refusesADamagedHeader() {
    const std::vector<std::pair<std::string, const char*>> cases = {
        {R"("dtype": "U8", "shape": [3], "data_offsets": [0, 4])", "takes 3 bytes"},
        {R"("dtype": "U8", "shape": [3], "data_offsets": [1, 4])", "starts at byte 1"},
        {R"("dtype": "U8", "shape": [2], "data_offsets": [0, 2])", "too long"},
        {R"("dtype": "U8", "shape": [-4], "data_offsets": [4, 0])", "needs a dtype"},
        {R"("dtype": "U8", "shape": [4.0], "data_offsets": [0, 4])", "needs a dtype"},
        {R"("dtype": "U8", "shape": [4], "data_offsets": [0, 18446744073709551615])", "needs a dtype"},
        {R"("dtype": "U8", "shape": [4], "data_offsets": [4])", "needs a dtype"},
        {R"("dtype": "Q4", "shape": [4], "data_offsets": [0, 4])", "unsupported dtype Q4"},
        {R"("dtype": "F32", "shape": [4611686018427387905], "data_offsets": [0, 4])", "too large"},
        {R"("dtype": "U8", "shape": [4], "data_offsets": [0, 4]},
            "b": {"dtype": "U8", "shape": [2], "data_offsets": [2, 4])",
         "b starts at byte 2, not 4"},
        {R"("dtype": )", "not a JSON object"}};
    Scratch scratch;
    for (const auto& [fields, expected] : cases) {
      scratch.write("model.safetensors", file_of(R"({"a": {)" + fields + "}}", "1234"));
      VERIFY_CONTAINS(opening_error(scratch.path()), expected);
    }
  }

  void rejectsATruncatedFile() {
    Scratch scratch;
    const std::string whole = file_of_one("a", "xy");
    for (std::size_t size = 0; size < whole.size(); ++size) {
      scratch.write("model.safetensors", whole.substr(0, size));
      VERIFY_CONTAINS(opening_error(scratch.path()), "model.safetensors: The file is truncated");
    }
  }

  void namesMissingWeightsAndLfsPointers() {
    Scratch scratch;
    VERIFY_CONTAINS(opening_error(scratch.path()), "There is no model.safetensors");
    scratch.write("pytorch_model.bin", "pickle");
    VERIFY_CONTAINS(opening_error(scratch.path()), "pytorch_model.bin: This is not a file that torch.save wrote");
    scratch.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    VERIFY_CONTAINS(opening_error(scratch.path()), "Git LFS pointer");
    scratch.write("model.safetensors", "<!DOCTYPE html>");
    VERIFY_CONTAINS(opening_error(scratch.path()), "not a safetensors file");
  }

  void checksShardsAgainstTheirIndex() {
    Scratch scratch;
    scratch.write(kWeightsIndexFile, R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
    scratch.write("1.safetensors", file_of_one("a", "aa"));
    VERIFY_CONTAINS(opening_error(scratch.path()), "2.safetensors: No such file");
    scratch.write("2.safetensors", file_of_one("a", "aa"));
    VERIFY_CONTAINS(opening_error(scratch.path()), "a is also in");
    scratch.write("2.safetensors", file_of_one("c", "cc"));
    VERIFY_CONTAINS(opening_error(scratch.path()), "The index lists b");
    scratch.write("2.safetensors", file_of_one("b", "bb"));
    QCOMPARE(bytes_of(TensorReader::open_model(scratch.path()), "b", 0, 2), "bb");

    scratch.write(kWeightsIndexFile, R"({"weight_map": {"a": "../1.safetensors"}})");
    VERIFY_CONTAINS(opening_error(scratch.path()), "beside the index");
  }
};

TRAINYARD_TEST(SafetensorsTest)

}  // namespace trainyard::testing

#include "safetensors_test.moc"
