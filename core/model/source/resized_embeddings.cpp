#include "model/source/resized_embeddings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/source/peft_adapter.h"
#include "weights/safetensors.h"

namespace trainyard {
namespace {

constexpr const char* kKeptFile = "resized_tables.safetensors";

}  // namespace

std::shared_ptr<const ResizedTables> ResizedTables::of_adapter(const std::shared_ptr<const PeftAdapter>& adapter,
                                                               const Decoder& decoder) {
  const std::array names = {fmt::format("{}.{}.weight", decoder.names.body, decoder.names.tokens),
                            decoder.names.head + ".weight"};
  const StoredTensor* resized = nullptr;
  for (const std::string& name : names) {
    const StoredTensor* table = adapter->find(name);
    const bool is_table = table != nullptr && table->shape.size() == 2 && table->shape.front() > 0;
    if (is_table && table->shape.front() != decoder.vocabulary) resized = table;
  }
  if (resized == nullptr) return nullptr;

  const auto result = std::make_shared<ResizedTables>();
  result->files_ = {adapter, &adapter->files()};
  for (const std::string& name : names) {
    const StoredTensor* table = adapter->find(name);
    if (table == nullptr && !decoder.tied) {
      throw SettingError("model.lora.adapter",
                         fmt::format("The adapter has {} tokens where the model has {}, but lacks {}. Save it in peft "
                                     "with save_embedding_layers=True.",
                                     resized->shape.front(), decoder.vocabulary, name));
    }
    result->tables_[name] = table != nullptr ? *table : *resized;
  }
  return result;
}

std::shared_ptr<const ResizedTables> ResizedTables::of_kept(const fs::path& folder) {
  if (!fs::exists(folder / kKeptFile)) return nullptr;
  const auto result = std::make_shared<ResizedTables>();
  result->files_ = std::make_shared<const TensorReader>(std::vector{folder / kKeptFile});
  for (const StoredTensor& table : result->files_->tensors()) result->tables_[table.name] = table;
  return result;
}

const StoredTensor* ResizedTables::find(const std::string& name) const {
  const auto found = tables_.find(name);
  return found == tables_.end() ? nullptr : &found->second;
}

void ResizedTables::keep(const fs::path& folder, const ModelSpec& spec) const {
  constexpr std::int64_t kBytesAtOnce = 1 << 22;
  std::vector<StoredTensor> kept;
  for (const TensorSpec& tensor : spec.tensors) {
    if (const StoredTensor* table = find(tensor.name)) kept.push_back({tensor.name, table->dtype, table->shape});
  }
  SafetensorsWriter file(folder / kKeptFile, kept);
  std::vector<std::byte> bytes;
  for (const StoredTensor& table : kept) {
    for (std::int64_t offset = 0; offset < table.bytes(); offset += kBytesAtOnce) {
      bytes.resize(std::min(kBytesAtOnce, table.bytes() - offset));
      files_->read(find(table.name)->name, offset, bytes);
      file.write(bytes);
    }
  }
  file.finish();
}

}  // namespace trainyard
