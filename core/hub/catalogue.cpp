#include "hub/catalogue.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "base/files.h"
#include "hub/cached_model.h"
#include "hub/environment.h"
#include "hub/hub_name.h"
#include "weights/tensor_reader.h"

namespace trainyard {
namespace {

constexpr const char* kApache = "Apache-2.0";
constexpr bool kOpen = false;
constexpr bool kGated = true;

/// Reads `license:` from the front matter of a model card, which only some tools download.
std::string licence_in(const fs::path& card) {
  constexpr std::string_view kKey = "license: ";
  std::ifstream lines(card);
  std::string line;
  if (!std::getline(lines, line) || !line.starts_with("---")) return {};
  while (std::getline(lines, line) && !line.starts_with("---")) {
    if (line.starts_with(kKey)) return line.substr(kKey.size(), line.find('\r') - kKey.size());
  }
  return {};
}

std::optional<KnownModel> read_cached(const fs::path& cache, const fs::path& folder) {
  const std::optional<HubName> found = HubName::of_snapshot(folder / "snapshots" / std::string(40, '0'));
  if (!found) return std::nullopt;
  try {
    const CachedModel model(cache, {.repository = found->repository});
    const std::optional<std::string> commit = model.commit();
    if (!commit) return std::nullopt;
    const fs::path snapshot = model.snapshot(*commit);
    const auto is_there = [&](const char* file) { return fs::exists(snapshot / file); };
    if (std::ranges::none_of(kModelWeightFiles, is_there)) return std::nullopt;
    return KnownModel{.name = found->repository,
                      .licence = licence_in(snapshot / "README.md"),
                      .config = read_json(snapshot / "config.json"),
                      .is_cached = true};
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace

const std::vector<KnownModel>& catalogue() {
  // clang-format off
  static const std::vector<KnownModel> kModels = {
      {"HuggingFaceTB/SmolLM2-135M-Instruct",       kApache,     kOpen,  "smollm2-135m"},
      {"google/gemma-3-270m-it",                    "Gemma",     kGated, "gemma3-270m"},
      {"HuggingFaceTB/SmolLM2-360M-Instruct",       kApache,     kOpen,  "smollm2-360m"},
      {"Qwen/Qwen2.5-0.5B-Instruct",                kApache,     kOpen,  "qwen2.5-0.5b"},
      {"Qwen/Qwen3.5-0.8B",                         kApache,     kOpen,  "qwen3.5-0.8b", 1.75},
      {"google/gemma-3-1b-it",                      "Gemma",     kGated, "gemma3-1b"},
      {"meta-llama/Llama-3.2-1B-Instruct",          "Llama 3.2", kGated, "llama3.2-1b"},
      {"ibm-granite/granite-3.1-1b-a400m-instruct", kApache,     kOpen,  "granite-3.1-1b-a400m"},
      {"allenai/OLMo-2-0425-1B-Instruct",           kApache,     kOpen,  "olmo2-1b"},
      {"Qwen/Qwen2.5-1.5B-Instruct",                kApache,     kOpen,  "qwen2.5-1.5b"},
      {"HuggingFaceTB/SmolLM2-1.7B-Instruct",       kApache,     kOpen,  "smollm2-1.7b"},
      {"Qwen/Qwen3.5-2B",                           kApache,     kOpen,  "qwen3.5-2b", 4.55},
      {"ibm-granite/granite-3.3-2b-instruct",       kApache,     kOpen,  "granite-3.3-2b"},
      {"HuggingFaceTB/SmolLM3-3B",                  kApache,     kOpen,  "smollm3-3b"},
      {"microsoft/Phi-4-mini-instruct",             "MIT",       kOpen,  "phi4-mini"},
      {"google/gemma-3-4b-it",                      "Gemma",     kGated, "gemma3-4b", 8.6},
      {"Qwen/Qwen3-4B-Instruct-2507",               kApache,     kOpen,  "qwen3-4b-2507"},
      {"Qwen/Qwen3.5-4B",                           kApache,     kOpen,  "qwen3.5-4b", 9.32},
      {"google/gemma-4-E2B-it",                     kApache,     kOpen,  "gemma4-e2b", 10.2},
      {"google/gemma-4-E4B-it",                     kApache,     kOpen,  "gemma4-e4b", 16.0},
      {"Qwen/Qwen2.5-7B-Instruct",                  kApache,     kOpen,  "qwen2.5-7b"},
      {"meta-llama/Llama-3.1-8B-Instruct",          "Llama 3.1", kGated, "llama3.1-8b"},
      {"Qwen/Qwen3.5-9B",                           kApache,     kOpen,  "qwen3.5-9b", 19.3},
      {"Qwen/Qwen2.5-14B-Instruct",                 kApache,     kOpen,  "qwen2.5-14b"},
      {"openai/gpt-oss-20b",                        kApache,     kOpen,  "gpt-oss-20b", 13.8,
       Json::parse(R"({"quantization_config": {"quant_method": "mxfp4"}})")},
      {"google/gemma-4-26B-A4B-it",                 kApache,     kOpen,  "gemma4-26b-a4b", 51.6},
      {"Qwen/Qwen3.5-27B",                          kApache,     kOpen,  "qwen3.5-27b", 55.6},
      {"Qwen/Qwen3-30B-A3B",                        kApache,     kOpen,  "qwen3-30b-a3b"},
      {"Qwen/Qwen3.5-35B-A3B",                      kApache,     kOpen,  "qwen3.5-35b-a3b", 71.9},
  };
  // clang-format on
  return kModels;
}

std::span<const std::string_view> suggested_models(bool has_gpu) {
  static constexpr std::array<std::string_view, 3> kNames = {"Qwen/Qwen2.5-1.5B-Instruct", "Qwen/Qwen2.5-0.5B-Instruct",
                                                             "HuggingFaceTB/SmolLM2-135M-Instruct"};
  return std::span(kNames).last(has_gpu ? kNames.size() : 1);
}

std::vector<KnownModel> known_models() {
  const fs::path cache = HubEnvironment::read().cache;
  std::vector<KnownModel> models;
  std::error_code missing;
  for (const fs::directory_entry& folder : fs::directory_iterator(cache, missing)) {
    if (std::optional<KnownModel> model = read_cached(cache, folder.path())) models.push_back(std::move(*model));
  }
  std::ranges::sort(models, {}, &KnownModel::name);
  for (const KnownModel& listed : catalogue()) {
    if (const auto cached = std::ranges::find(models, listed.name, &KnownModel::name); cached != models.end()) {
      cached->licence = listed.licence;
    } else {
      models.push_back(listed);
    }
  }
  return models;
}

}  // namespace trainyard
