#include "model/source/file_names.h"

#include <algorithm>
#include <array>

#include "model/families/family.h"

namespace trainyard {
namespace {

struct Prefixes {
  const char* body;
  const char* outside_body;
};

// Where files keep a decoder that is not under its own prefix.
constexpr std::array kOtherPrefixes = {
    Prefixes{"", ""},                                      // Saved without the head.
    Prefixes{"model.language_model.", ""},                 // Qwen3.5 and Gemma 4.
    Prefixes{"language_model.model.", "language_model."},  // Gemma 3.
    Prefixes{"language_model.", "language_model."},
    Prefixes{"model.", ""},
};

}  // namespace

FileNames::FileNames(const ModelSpec& spec) {
  if (!std::holds_alternative<DecoderSpec>(spec.net)) return;
  family_ = &family_of(spec.decoder());
  body_ = body_in_spec_ = spec.decoder().names.body + ".";
}

FileNames::FileNames(const ModelSpec& spec, const TensorReader& files) : FileNames(spec) {
  if (family_ == nullptr) return;
  // Unlike a tied embedding, the final norm is in every file.
  const std::string norm = spec.decoder().names.final_norm + ".weight";
  if (files.find(body_ + norm) != nullptr) return;
  const auto* found = std::ranges::find_if(
      kOtherPrefixes, [&](const Prefixes& prefixes) { return files.find(prefixes.body + norm) != nullptr; });
  if (found == kOtherPrefixes.end()) return;
  body_ = found->body;
  outside_body_ = found->outside_body;
}

std::string FileNames::whole(const std::string& name) const {
  return name.starts_with(body_in_spec_) ? body_ + name.substr(body_in_spec_.size()) : outside_body_ + name;
}

std::vector<StoredTensor> FileNames::parts(const TensorSpec& tensor, const std::string& dtype) const {
  const std::string name = whole(tensor);
  if (family_ == nullptr) return {{name, dtype, tensor.shape}};
  const auto rule =
      std::ranges::find_if(family_->stored, [&](const StoredAs& each) { return name.ends_with("." + each.parameter); });
  if (rule == family_->stored.end()) return {{name, dtype, tensor.shape}};
  const std::string layer = name.substr(0, name.size() - rule->parameter.size());
  if (rule->stored.front().find('*') == std::string::npos) return {{layer + rule->stored.front(), dtype, tensor.shape}};

  const std::vector matrix = {tensor.shape[1] / std::ssize(rule->stored), tensor.shape[2]};
  std::vector<StoredTensor> matrices;
  for (std::int64_t expert = 0; expert < tensor.shape.front(); ++expert) {
    for (std::string pattern : rule->stored) {
      matrices.push_back({layer + pattern.replace(pattern.find('*'), 1, std::to_string(expert)), dtype, matrix});
    }
  }
  return matrices;
}

std::vector<StoredTensor> FileNames::published(const TensorSpec& tensor, const std::string& dtype) const {
  if (family_ != nullptr && family_->is_published_stacked) return {{whole(tensor), dtype, tensor.shape}};
  return parts(tensor, dtype);
}

}  // namespace trainyard
