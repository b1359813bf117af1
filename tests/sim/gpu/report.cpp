#include "report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "machine.h"

namespace sim {
namespace {

struct Span {
  double start = 0;
  double end = 0;
};

using Spans = std::vector<Span>;

/// An optimizer step's start, and the counts until then.
struct Update {
  double start = 0;
  std::int64_t launches = 0;
  std::int64_t syncs = 0;
};

struct Record {
  std::array<Spans, 4> busy;  ///< By resource.
  std::vector<std::pair<double, double>> link_bytes;
  std::vector<Update> updates;  ///< They divide the time into steps.
  bool has_multiplied = false;  ///< Since the last update.
  std::int64_t launches = 0;
  std::int64_t syncs = 0;
};

Record& record = *new Record();

Spans merged(Spans spans) {
  std::ranges::sort(spans, {}, &Span::start);
  Spans result;
  for (const Span& span : spans) {
    if (result.empty() || result.back().end < span.start) result.push_back(span);
    result.back().end = std::max(result.back().end, span.end);
  }
  return result;
}

/// For how long within `step` any of these resources is busy.
double busy_seconds(std::initializer_list<Resource> resources, Span step) {
  Spans inside;
  for (const Resource resource : resources) {
    for (const Span& span : record.busy.at(static_cast<std::size_t>(resource))) {
      const Span part{std::max(span.start, step.start), std::min(span.end, step.end)};
      if (part.start < part.end) inside.push_back(part);
    }
  }
  double seconds = 0;
  for (const Span& span : merged(std::move(inside))) seconds += span.end - span.start;
  return seconds;
}

nlohmann::json describe(Span step) {
  using enum Resource;
  double bytes = 0;
  for (const auto& [start, count] : record.link_bytes) bytes += start >= step.start && start < step.end ? count : 0;
  const double compute = busy_seconds({kCompute}, step);
  return {{"seconds", step.end - step.start},
          {"compute", compute},
          {"link", busy_seconds({kLink}, step)},
          {"exposed_link", busy_seconds({kCompute, kLink}, step) - compute},
          {"link_bytes", bytes}};
}

/// For how long copies to the GPU and to the host were under way at once.
double copies_both_ways() {
  using enum Resource;
  const Span ever{0, std::numeric_limits<double>::max()};
  return busy_seconds({kToDevice}, ever) + busy_seconds({kToHost}, ever) - busy_seconds({kToDevice, kToHost}, ever);
}

void write_report() {
  const auto guard = lock();
  const char* rank = std::getenv("RANK");
  nlohmann::json report = {{"rank", rank != nullptr ? std::stoi(rank) : 0},
                           {"peak_bytes", peak_bytes()},
                           {"launches", record.launches},
                           {"syncs", record.syncs},
                           {"copies_both_ways", copies_both_ways()},
                           {"gpus", nlohmann::json::array()},
                           {"steps", nlohmann::json::array()}};
  for (int device = 0; device < std::ssize(machine().visible); ++device) {
    if (has_context(device)) report["gpus"].push_back(device);
  }
  for (std::size_t i = 1; i < record.updates.size(); ++i) {
    const Update& before = record.updates[i - 1];
    const Update& after = record.updates[i];
    nlohmann::json& step = report["steps"].emplace_back(describe({before.start, after.start}));
    step["launches"] = after.launches - before.launches;
    step["syncs"] = after.syncs - before.syncs;
  }
  std::ofstream(machine().folder / fmt::format("report-{}.json", ::getpid())) << report;
}

}  // namespace

void note_busy(Resource resource, std::string_view what, double start, double end) {
  if (record.launches++ == 0) std::atexit(write_report);
  if (what == "aten::mm") record.has_multiplied = true;
  if (what.starts_with("adam") && std::exchange(record.has_multiplied, false)) {
    record.updates.push_back({start, record.launches, record.syncs});
  }
  Spans& spans = record.busy.at(static_cast<std::size_t>(resource));
  if (!spans.empty() && spans.back().end == start) {
    spans.back().end = end;
  } else {
    spans.push_back({start, end});
  }
}

void note_sync() { ++record.syncs; }

void note_link_bytes(double start, double bytes) {
  const auto guard = lock();
  record.link_bytes.emplace_back(start, bytes);
}

}  // namespace sim
