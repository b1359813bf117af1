#include "weights/torch_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "weights/pickle.h"
#include "weights/zip.h"

namespace trainyard {
namespace {

using Object = Pickle::Object;
using Storages = std::map<std::string, FileRange, std::less<>>;
using enum Pickle::Kind;

constexpr std::int64_t kMaxPickleBytes = 32 << 20;
constexpr std::size_t kMaxDimensions = 64;
constexpr std::size_t kMaxNameBytes = 1024;

struct StorageType {
  std::string_view name;
  const char* dtype;
};

constexpr auto kStorageTypes = std::to_array<StorageType>({{"FloatStorage", "F32"},
                                                           {"HalfStorage", "F16"},
                                                           {"BFloat16Storage", "BF16"},
                                                           {"DoubleStorage", "F64"},
                                                           {"LongStorage", "I64"},
                                                           {"IntStorage", "I32"},
                                                           {"ShortStorage", "I16"},
                                                           {"CharStorage", "I8"},
                                                           {"ByteStorage", "U8"},
                                                           {"BoolStorage", "BOOL"}});

/// Returns null unless `name` is one of torch's storage classes.
const char* dtype_of(const Object& name) {
  const auto* type = std::ranges::find(kStorageTypes, name.text, &StorageType::name);
  const bool is_torch_class = name.kind == kName && (name.module == "torch" || name.module == "torch.cuda");
  return is_torch_class && type != kStorageTypes.end() ? type->dtype : nullptr;
}

bool is_allowed(const Object& name) {
  if (name.module == "collections") return name.text == "OrderedDict";
  if (name.module == "torch._utils") {
    return name.text == "_rebuild_tensor_v2" || name.text == "_rebuild_parameter" ||
           name.text == "_rebuild_parameter_with_state";
  }
  return dtype_of(name) != nullptr;
}

bool calls(const Object& object, std::string_view prefix) {
  return object.kind == kCall && object.parts[0]->kind == kName && object.parts[0]->text.starts_with(prefix);
}

std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 80));
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return shown;
}

struct Storage {
  std::string_view key;
  std::string dtype;
  std::int64_t elements = 0;
};

/// Interprets a pickle's objects as a torch state dict.
class StateDict {
 public:
  explicit StateDict(ByteCursor& input) : file_(input.file()), pickle_(input) {
    for (const Object& object : pickle_.objects()) {
      if (object.kind != kName || is_allowed(object)) continue;
      throw FileError(file_, fmt::format("Loading this file would call {}.{}. Trainyard runs nothing from a file, and "
                                         "reads only a dictionary of plain tensors: save the model's state_dict().",
                                         printable(object.module), printable(object.text)));
    }
  }

  /// Returns each storage's element size in bytes.
  [[nodiscard]] std::map<std::string_view, std::int64_t> element_sizes() const {
    std::map<std::string_view, std::int64_t> sizes;
    for (const Object& object : pickle_.objects()) {
      if (object.kind != kPersistent) continue;
      const Storage storage = storage_of(object);
      sizes.emplace(storage.key, dtype_bytes(storage.dtype).value_or(1));
    }
    return sizes;
  }

  [[nodiscard]] std::vector<TensorLocation> tensors(const Storages& storages) const {
    std::vector<TensorLocation> found;
    const std::vector<Object*>& entries = pickle_.root().entries;
    for (std::size_t i = 0; i < entries.size(); i += 2) {
      const Object& value = *entries[i + 1];
      const Object& data = calls(value, "_rebuild_parameter") ? *sequence(*value.parts[1], 1)[0] : value;
      if (calls(data, "_rebuild_tensor")) found.push_back(place(text(*entries[i]), *data.parts[1], storages));
    }
    if (found.empty()) {
      throw FileError(file_,
                      "This is not a dictionary of tensors. If it is a trainer's checkpoint, save the "
                      "state_dict inside it by itself.");
    }
    return found;
  }

 private:
  void require(bool condition) const {
    if (!condition) throw_truncated(file_);
  }

  [[nodiscard]] const std::vector<Object*>& sequence(const Object& object, std::size_t min_size) const {
    require(object.kind == kSequence && object.parts.size() >= min_size && object.parts.size() <= kMaxDimensions);
    return object.parts;
  }

  [[nodiscard]] std::string_view text(const Object& object) const {
    require(object.kind == kText && object.text.size() <= kMaxNameBytes);
    return object.text;
  }

  [[nodiscard]] std::int64_t count(const Object& object) const {
    require(object.kind == kInteger && object.integer >= 0);
    return object.integer;
  }

  [[nodiscard]] std::vector<std::int64_t> counts(const Object& object) const {
    std::vector<std::int64_t> values;
    for (const Object* part : sequence(object, 0)) values.push_back(count(*part));
    return values;
  }

  /// Parses ("storage", class, key, device, numel). The legacy format appends None.
  [[nodiscard]] Storage storage_of(const Object& reference) const {
    require(reference.kind == kPersistent);
    const std::vector<Object*>& fields = sequence(*reference.parts[0], 5);
    const char* dtype = dtype_of(*fields[1]);
    require(text(*fields[0]) == "storage" && dtype != nullptr && (fields.size() == 5 || fields[5]->kind == kOther));
    return {text(*fields[2]), dtype, count(*fields[4])};
  }

  /// Parses _rebuild_tensor_v2's arguments: (storage, storage_offset, size, stride, requires_grad, backward_hooks).
  [[nodiscard]] TensorLocation place(std::string_view name, const Object& arguments, const Storages& storages) const {
    const std::vector<Object*>& fields = sequence(arguments, 4);
    // A seventh argument would mark the tensor as lazily negated.
    require(fields.size() < 7 || fields[6]->entries.empty());
    const Storage storage = storage_of(*fields[0]);
    const std::int64_t element_size = dtype_bytes(storage.dtype).value_or(1);
    const auto range = storages.find(storage.key);
    require(range != storages.end() && storage.elements <= range->second.bytes / element_size);

    TensorLocation placed{
        {std::string(name), storage.dtype, counts(*fields[2])}, range->second.offset, counts(*fields[3])};
    const std::vector<std::int64_t>& shape = placed.tensor.shape;
    require(shape.size() == placed.strides.size() && placed.tensor.checked_bytes().has_value());
    if (placed.tensor.elements() == 0) return {placed.tensor};

    const std::int64_t first = count(*fields[1]);
    std::int64_t last = first;
    std::int64_t row_major_stride = 1;
    bool row_major = true;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      std::int64_t reach = 0;
      require(!__builtin_mul_overflow(shape[axis] - 1, placed.strides[axis], &reach) &&
              !__builtin_add_overflow(last, reach, &last));
      row_major = row_major && (shape[axis] == 1 || placed.strides[axis] == row_major_stride);
      row_major_stride *= shape[axis];
    }
    require(last < storage.elements);
    placed.offset += first * element_size;
    if (row_major) placed.strides.clear();
    return placed;
  }

  const fs::path& file_;
  Pickle pickle_;
};

[[noreturn]] void throw_big_endian(const File& file) {
  throw FileError(file.path(), "These weights were saved on a big-endian machine. Save them again as safetensors.");
}

/// The archive has one folder, which holds data.pkl and each storage as data/KEY.
std::vector<TensorLocation> list_archive(const File& file) {
  Storages storages;
  std::optional<FileRange> pickled;
  for (const auto& [path, range] : list_zip(file)) {
    const std::string name = path.substr(path.find('/') + 1);
    if (name.starts_with("data/")) storages.emplace(name.substr(name.find('/') + 1), range);
    if (name == "data.pkl") pickled = range;
    if (name == "byteorder" && range.bytes == 3 && read_part(file, range.offset, 3) == "big") throw_big_endian(file);
  }
  if (!pickled) throw FileError(file.path(), "This is a zip archive, but not one that torch.save wrote.");
  if (pickled->bytes > kMaxPickleBytes) {
    throw FileError(file.path(), fmt::format("The pickled state dict has more than {} bytes.", kMaxPickleBytes));
  }
  const std::string bytes = read_part(file, pickled->offset, pickled->bytes);
  ByteCursor input(file.path(), bytes);
  return StateDict(input).tensors(storages);
}

/// The legacy format is five pickles (magic number, protocol version, system info, state dict, storage keys), then each
/// storage's element count and data.
std::vector<TensorLocation> list_legacy_format(const File& file) {
  const std::string head = read_part(file, 0, std::min(file.size(), kMaxPickleBytes));
  ByteCursor input(file.path(), head);
  const Pickle magic(input);
  const Pickle version(input);
  const Pickle system_info(input);
  const std::vector<Object*>& info = system_info.root().entries;
  for (std::size_t i = 0; i < info.size(); i += 2) {
    if (info[i]->text == "little_endian" && info[i + 1]->integer == 0) throw_big_endian(file);
  }
  const StateDict weights(input);
  const Pickle keys(input);

  const auto sizes = weights.element_sizes();
  Storages storages;
  std::int64_t offset = std::ssize(head) - std::ssize(input.rest());
  for (const Object* key : keys.root().parts) {
    const std::string header = read_part(file, offset, sizeof(std::int64_t));
    const auto elements = ByteCursor(file.path(), header).number<std::int64_t>();
    offset += std::ssize(header);
    const auto element_size = sizes.find(key->text);
    if (element_size == sizes.end() || elements < 0 || elements > (file.size() - offset) / element_size->second) {
      throw_truncated(file.path());
    }
    storages.emplace(key->text, FileRange{offset, elements * element_size->second});
    offset += elements * element_size->second;
  }
  return weights.tensors(storages);
}

}  // namespace

std::vector<TensorLocation> list_torch_file(const File& file) {
  constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  const std::string start = read_part(file, 0, std::min<std::int64_t>(file.size(), 32));
  if (start.starts_with("PK\3\4")) return list_archive(file);
  if (start.find(kLegacyMagic) != std::string::npos) return list_legacy_format(file);
  if (start.empty()) throw_truncated(file.path());
  throw FileError(file.path(), "This is not a file that torch.save wrote.");
}

}  // namespace trainyard
