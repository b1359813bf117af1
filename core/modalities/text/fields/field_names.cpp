#include "modalities/text/fields/field_names.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/error.h"

namespace trainyard {
namespace {

/// Case-folds and applies NFKC, which also replaces no-break spaces and drops zero-width characters.
std::string folded(std::string_view name) {
  constexpr auto kOptions =
      static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_IGNORE);
  if (std::ranges::none_of(name, [](unsigned char byte) { return byte >= 0x80 || (byte >= 'A' && byte <= 'Z'); })) {
    return std::string(name);
  }
  utf8proc_uint8_t* bytes = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &bytes, kOptions);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(bytes, std::free);
  return size < 0 ? std::string(name) : std::string(bytes, bytes + size);
}

}  // namespace

std::string normalize_name(std::string_view name) {
  constexpr std::size_t kMaxNameBytes = 1000;
  std::string plain = name.size() > kMaxNameBytes ? std::string(name) : folded(name);
  plain.erase(plain.find_last_not_of(" \t\n") + 1);
  plain.erase(0, plain.find_first_not_of(" \t\n"));
  std::ranges::replace_if(plain, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return plain;
}

FieldNames::FieldNames(const std::vector<std::string>& names) : exact_(names.begin(), names.end()) {
  for (const std::string& name : names) by_normalized_name_[normalize_name(name)] = name;
}

void FieldNames::normalize_keys(Json& object) const {
  std::map<std::string, std::string> spellings;
  for (const auto& [written, value] : object.get_ref<const Json::object_t&>()) {
    if (exact_.contains(written) && by_normalized_name_.size() == exact_.size()) continue;
    const auto name = by_normalized_name_.find(normalize_name(written));
    if (name == by_normalized_name_.end() || object.contains(name->second)) continue;
    if (const auto [other, is_new] = spellings.emplace(name->second, written); !is_new) {
      throw InputError(fmt::format("Both '{}' and '{}' could be the field {}. Rename one, or name it in data.columns.",
                                   other->second, written, name->second));
    }
  }
  for (const auto& [name, written] : spellings) {
    Json value = std::move(object[written]);
    object.erase(written);
    object[name] = std::move(value);
  }
}

}  // namespace trainyard
