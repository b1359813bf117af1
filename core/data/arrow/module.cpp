#include "data/io/arrow_module.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/utf8.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

namespace trainyard {
namespace {

using File = std::shared_ptr<arrow::io::ReadableFile>;

template <typename Kind>
const Kind& as(const arrow::Array& array) {
  return dynamic_cast<const Kind&>(array);
}

void write_string(std::string& json, std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  json += '"';
  for (const unsigned char letter : text) {
    if (letter < ' ') {
      json += {'\\', 'u', '0', '0', kDigits[letter / 16], kDigits[letter % 16]};
      continue;
    }
    if (letter == '"' || letter == '\\') json += '\\';
    json += static_cast<char>(letter);
  }
  json += '"';
}

/// Older writers store text as bytes. Other bytes, such as an image, become an object that no field accepts.
void write_bytes(std::string& json, std::string_view bytes) {
  if (arrow::util::ValidateUTF8(bytes)) {
    write_string(json, bytes);
  } else {
    json += R"({"bytes":)" + std::to_string(bytes.size()) + "}";
  }
}

template <typename Kind>
void write_number(std::string& json, const arrow::Array& array, std::int64_t index) {
  const auto value = as<Kind>(array).Value(index);
  std::array<char, 32> digits{};
  const std::string_view text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  json += std::isfinite(value) ? text : "null";
  // As Python writes it, so that a template prints 1.0 for a tool's argument.
  if (std::is_floating_point_v<decltype(value)> && text.find_first_of(".en") == std::string_view::npos) json += ".0";
}

void write_value(std::string& json, const arrow::Array& array, std::int64_t index);

void separate(std::string& json) {
  if (json.back() != '[' && json.back() != '{') json += ',';
}

void write_member(std::string& json, std::string_view name, const arrow::Array& array, std::int64_t index) {
  separate(json);
  write_string(json, name);
  json += ':';
  write_value(json, array, index);
}

template <typename Kind>
void write_list(std::string& json, const arrow::Array& array, std::int64_t index) {
  const auto& lists = as<Kind>(array);
  json += '[';
  for (std::int64_t item = 0; item < lists.value_length(index); ++item) {
    separate(json);
    write_value(json, *lists.values(), lists.value_offset(index) + item);
  }
  json += ']';
}

/// A struct column has the union of all rows' members, so a null member was absent from this row.
void write_struct(std::string& json, const arrow::StructArray& structs, std::int64_t index) {
  json += '{';
  for (int field = 0; field < structs.num_fields(); ++field) {
    const arrow::Array& values = *structs.field(field);
    if (values.IsValid(index)) write_member(json, structs.type()->field(field)->name(), values, index);
  }
  json += '}';
}

std::string as_text(const arrow::Array& array, std::int64_t index) {
  const auto scalar = array.GetScalar(index);
  return scalar.ok() ? (*scalar)->ToString() : "";
}

void write_map(std::string& json, const arrow::MapArray& maps, std::int64_t index) {
  json += '{';
  for (std::int64_t entry = maps.value_offset(index); entry < maps.value_offset(index + 1); ++entry) {
    write_member(json, as_text(*maps.keys(), entry), *maps.items(), entry);
  }
  json += '}';
}

void write_extension(std::string& json, const arrow::ExtensionArray& array, std::int64_t index) {
  if (array.extension_type()->extension_name() == "arrow.json") {
    json += as_text(*array.storage(), index);
  } else {
    write_value(json, *array.storage(), index);
  }
}

// NOLINTBEGIN(readability-avoid-return-with-void-value): a table of types reads best at one line each.
void write_value(std::string& json, const arrow::Array& array, std::int64_t index) {
  using arrow::Type;
  switch (array.IsNull(index) ? Type::NA : array.type_id()) {
      // clang-format off
    case Type::NA: json += "null"; return;
    case Type::BOOL: json += as<arrow::BooleanArray>(array).Value(index) ? "true" : "false"; return;
    case Type::INT8: return write_number<arrow::Int8Array>(json, array, index);
    case Type::INT16: return write_number<arrow::Int16Array>(json, array, index);
    case Type::INT32: return write_number<arrow::Int32Array>(json, array, index);
    case Type::INT64: return write_number<arrow::Int64Array>(json, array, index);
    case Type::UINT8: return write_number<arrow::UInt8Array>(json, array, index);
    case Type::UINT16: return write_number<arrow::UInt16Array>(json, array, index);
    case Type::UINT32: return write_number<arrow::UInt32Array>(json, array, index);
    case Type::UINT64: return write_number<arrow::UInt64Array>(json, array, index);
    case Type::FLOAT: return write_number<arrow::FloatArray>(json, array, index);
    case Type::DOUBLE: return write_number<arrow::DoubleArray>(json, array, index);
    case Type::STRING: return write_string(json, as<arrow::StringArray>(array).GetView(index));
    case Type::LARGE_STRING: return write_string(json, as<arrow::LargeStringArray>(array).GetView(index));
    case Type::STRING_VIEW: return write_string(json, as<arrow::StringViewArray>(array).GetView(index));
    case Type::BINARY: return write_bytes(json, as<arrow::BinaryArray>(array).GetView(index));
    case Type::LARGE_BINARY: return write_bytes(json, as<arrow::LargeBinaryArray>(array).GetView(index));
    case Type::LIST: return write_list<arrow::ListArray>(json, array, index);
    case Type::LARGE_LIST: return write_list<arrow::LargeListArray>(json, array, index);
    case Type::FIXED_SIZE_LIST: return write_list<arrow::FixedSizeListArray>(json, array, index);
    case Type::STRUCT: return write_struct(json, as<arrow::StructArray>(array), index);
    case Type::MAP: return write_map(json, as<arrow::MapArray>(array), index);
    case Type::EXTENSION: return write_extension(json, as<arrow::ExtensionArray>(array), index);
    // clang-format on
    case Type::DICTIONARY: {
      const auto& coded = as<arrow::DictionaryArray>(array);
      return write_value(json, *coded.dictionary(), coded.GetValueIndex(index));
    }
    default:
      return write_bytes(json, as_text(array, index));
  }
}
// NOLINTEND(readability-avoid-return-with-void-value)

std::optional<std::string_view> file_in(const arrow::Array& array, std::int64_t index) {
  switch (array.IsNull(index) ? arrow::Type::NA : array.type_id()) {
    case arrow::Type::BINARY:
      return as<arrow::BinaryArray>(array).GetView(index);
    case arrow::Type::LARGE_BINARY:
      return as<arrow::LargeBinaryArray>(array).GetView(index);
    case arrow::Type::STRUCT: {
      const auto bytes = as<arrow::StructArray>(array).GetFieldByName("bytes");
      return bytes ? file_in(*bytes, index) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

arrow::Status emit_rows(const arrow::RecordBatch& batch, double fraction, const ArrowRowSink& sink) {
  // Arrow trusts a file's offsets unless it is asked to check them.
  ARROW_RETURN_NOT_OK(batch.ValidateFull());
  const arrow::ArrayVector& columns = batch.columns();
  const auto& metadata = batch.schema()->metadata();
  const std::string features = metadata ? metadata->Get("huggingface").ValueOr("") : "";
  for (std::int64_t index = 0; index < batch.num_rows(); ++index) {
    ArrowRow row{.json = "{", .features = features, .fraction = fraction};
    for (int column = 0; column < batch.num_columns(); ++column) {
      write_member(row.json, batch.column_name(column), *columns[column], index);
      if (const auto bytes = file_in(*columns[column], index)) row.files.emplace(batch.column_name(column), *bytes);
    }
    row.json += '}';
    sink(std::move(row));
  }
  return arrow::Status::OK();
}

double fraction(std::int64_t done, std::int64_t total) {
  return static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>({done, total, 1}));
}

arrow::Status read_parquet(const File& file, const ArrowRowSink& sink) {
  // Page by page and a few rows at a time, since a row group may be the whole file.
  constexpr std::int64_t kRowsAtOnce = 256;
  constexpr std::int64_t kBytesAtOnce = 16 << 20;
  parquet::ReaderProperties pages;
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties rows(/*use_threads=*/false);
  rows.set_pre_buffer(false);

  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(file, pages));
  ARROW_ASSIGN_OR_RAISE(const std::int64_t size, file->GetSize());
  const std::int64_t total = builder.raw_reader()->metadata()->num_rows();
  const std::int64_t row_bytes = 1 + size / std::max<std::int64_t>(total, 1);
  rows.set_batch_size(std::clamp<std::int64_t>(kBytesAtOnce / row_bytes, 1, kRowsAtOnce));
  ARROW_ASSIGN_OR_RAISE(const auto reader, builder.properties(rows)->Build());
  ARROW_ASSIGN_OR_RAISE(const auto batches, reader->GetRecordBatchReader());
  for (std::int64_t done = 0;;) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, batches->Next());
    if (!batch) return arrow::Status::OK();
    done += batch->num_rows();
    ARROW_RETURN_NOT_OK(emit_rows(*batch, fraction(done, total), sink));
  }
}

arrow::ipc::IpcReadOptions on_this_thread() {
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  return options;
}

arrow::Status read_arrow_file(const File& file, const ArrowRowSink& sink) {
  ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::ipc::RecordBatchFileReader::Open(file, on_this_thread()));
  for (int index = 0; index < reader->num_record_batches(); ++index) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, reader->ReadRecordBatch(index));
    ARROW_RETURN_NOT_OK(emit_rows(*batch, fraction(index + 1, reader->num_record_batches()), sink));
  }
  return arrow::Status::OK();
}

arrow::Status read_arrow_stream(const File& file, const ArrowRowSink& sink) {
  ARROW_ASSIGN_OR_RAISE(const std::int64_t size, file->GetSize());
  ARROW_RETURN_NOT_OK(file->Seek(0));
  ARROW_ASSIGN_OR_RAISE(const auto batches, arrow::ipc::RecordBatchStreamReader::Open(file, on_this_thread()));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const auto batch, batches->Next());
    if (!batch) return arrow::Status::OK();
    ARROW_RETURN_NOT_OK(emit_rows(*batch, fraction(file->Tell().ValueOr(0), size), sink));
  }
}

arrow::Status read_table(const std::string& path, const ArrowRowSink& sink) {
  ARROW_ASSIGN_OR_RAISE(const File file, arrow::io::ReadableFile::Open(path));
  ARROW_ASSIGN_OR_RAISE(const auto head, file->Read(4));
  const std::string magic = head->ToString();
  if (magic == "PAR1") return read_parquet(file, sink);
  if (magic == "ARRO") return read_arrow_file(file, sink);
  if (magic == "\xFF\xFF\xFF\xFF") return read_arrow_stream(file, sink);
  if (magic == "vers") return arrow::Status::Invalid("it is a Git LFS pointer, so run `git lfs pull` in its folder");
  return arrow::Status::Invalid("it does not start with the magic number of either format");
}

}  // namespace

void trainyard_read_arrow(const std::string& path, const ArrowRowSink& sink, std::string& failure) {
  arrow::util::InitializeUTF8();
  try {
    const arrow::Status status = read_table(path, sink);
    if (!status.ok()) failure = status.message().empty() ? status.CodeAsString() : status.message();
  } catch (const parquet::ParquetException& error) {
    failure = error.what();
  }
}

}  // namespace trainyard
