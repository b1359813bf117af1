#include <set>

#include "model/families/families.h"

namespace trainyard {
namespace {

std::vector<std::string> read_classes(const ModelConfig& config) {
  const ModelConfig names = config.section("id2label");
  std::vector<std::string> classes;
  std::set<std::string> seen;
  for (std::size_t output = 0; output < names.values().size(); ++output) {
    const std::string& name = classes.emplace_back(names.text(std::to_string(output), ""));
    if (name.empty() || !seen.insert(name).second) {
      config.refuse("id2label", "Expected a unique name for each class, numbered from 0.");
    }
  }
  return classes;
}

}  // namespace

/// The small AlexNet of Paddle's pipeline tests. The layer names are indices in a torch.nn.Sequential.
ConvNet read_alexnet(const ModelConfig& config) {
  constexpr std::int64_t kSide = 28;
  config.require("image_size", kSide);
  config.require("num_channels", 1);
  return {.images = {kSide, read_classes(config)},
          .layers = {{.name = "features.0", .channels = 64, .kernel = 11, .stride = 4, .padding = 5, .pool = 2},
                     {.name = "features.3", .channels = 192, .kernel = 5, .padding = 2, .pool = 2},
                     {.name = "features.6", .channels = 384, .kernel = 3, .padding = 1},
                     {.name = "features.8", .channels = 256, .kernel = 3, .padding = 1},
                     {.name = "features.10", .channels = 256, .kernel = 3, .padding = 1, .pool = 2}},
          .head = "classifier"};
}

}  // namespace trainyard
