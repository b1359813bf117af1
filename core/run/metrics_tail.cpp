#include <simdjson.h>

#include <limits>

#include "base/error.h"
#include "base/in_order.h"
#include "run/run_folder.h"
#include "run/tails.h"

namespace trainyard {
namespace {

namespace dom = simdjson::dom;

double number_from(dom::element value) {
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : static_cast<double>(value);
}

void take_sources(dom::object sources, MetricsRow& row) {
  for (const auto [name, source] : sources) {
    row.sources.push_back({std::string(name), number_from(source["loss"]), source["samples"].get_int64(),
                           source["supervised_tokens"].get_int64()});
  }
}

void take_optional(std::string_view key, dom::element value, MetricsRow& row) {
  if (key == "accuracy") row.accuracy = number_from(value);
  if (key == "lr") row.lr = number_from(value);
  if (key == "grad_norm") row.grad_norm = number_from(value);
  if (key == "samples") row.samples = value.get_int64();
  if (key == "tokens") row.tokens = value.get_int64();
  if (key == "seconds") row.seconds = number_from(value);
  if (key == "peak_bytes") row.peak_bytes = value.get_int64().value();
  if (key == "loss_scale") row.loss_scale = number_from(value);
  if (key == "skipped") row.skipped = value.get_bool();
  if (key == "wer") row.wer = number_from(value);
  if (key == "cer") row.cer = number_from(value);
  if (key == "sources") take_sources(value, row);
}

/// `line` must be followed by SIMDJSON_PADDING bytes that may be read. Throws simdjson_error.
MetricsRow row_from(dom::parser& parser, std::string_view line) {
  const dom::object fields = parser.parse(line.data(), line.size(), false);
  MetricsRow row{.step = fields["step"].get_int64(),
                 .epoch = fields["epoch"].get_int64(),
                 .split = fields["split"].get_string().value() == "train" ? Split::kTrain : Split::kValidation,
                 .loss = number_from(fields["loss"])};
  for (const auto [key, value] : fields) take_optional(key, value, row);
  return row;
}

std::string_view padded(std::string& text) {
  const std::size_t size = text.size();
  text.resize(size + simdjson::SIMDJSON_PADDING);
  return {text.data(), size};
}

struct Block {
  std::vector<MetricsRow> rows;
  std::int64_t damaged_lines = 0;
};

Block parse_block(std::string& whole_lines) {
  constexpr std::size_t kUsualLineBytes = 150;
  dom::parser parser;
  Block block;
  block.rows.reserve(whole_lines.size() / kUsualLineBytes);
  for (std::string_view rest = padded(whole_lines); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    try {
      block.rows.push_back(row_from(parser, line));
    } catch (const simdjson::simdjson_error&) {
      ++block.damaged_lines;
    }
  }
  return block;
}

}  // namespace

MetricsTail::MetricsTail(const std::filesystem::path& run) : tail_(run / run_files::kMetrics) {}

bool MetricsTail::read(const std::function<void()>& restart, const std::function<void(const MetricsRow&)>& use) {
  InOrder<Block> blocks([&](const Block& block) {
    damaged_lines_ += block.damaged_lines;
    for (const MetricsRow& row : block.rows) use(row);
  });
  for (bool any = false;; any = true) {
    LinesTail::Lines lines = tail_.read();
    if (lines.restarted || lines.text.empty()) blocks.finish();
    if (lines.restarted) {
      damaged_lines_ = 0;
      restart();
    }
    if (lines.text.empty()) return any || lines.restarted;
    blocks.add(std::packaged_task<Block()>([text = std::move(lines.text)]() mutable { return parse_block(text); }));
  }
}

MetricsRow parse_metrics_row(std::string line) {
  try {
    dom::parser parser;
    return row_from(parser, padded(line));
  } catch (const simdjson::simdjson_error& error) {
    throw InputError(std::string("This is no row of metrics. ") + error.what());
  }
}

}  // namespace trainyard
