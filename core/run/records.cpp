#include "run/records.h"

#include <algorithm>
#include <array>

#include "base/messages.h"

namespace trainyard {
namespace {

constexpr std::array<std::string_view, 9> kStateNames = {"starting", "running",     "paused",    "stopped", "finished",
                                                         "failed",   "interrupted", "suspended", "queued"};
constexpr std::array<std::string_view, 7> kCommandNames = {"none", "pause",   "continue", "save",
                                                           "stop", "suspend", "set"};

}  // namespace

std::string to_string(RunState state) { return std::string(kStateNames.at(static_cast<std::size_t>(state))); }

std::string to_string(Command command) { return std::string(kCommandNames.at(static_cast<std::size_t>(command))); }

Command command_named(const Json& name) {
  const auto* const found = std::ranges::find(kCommandNames, name.is_string() ? name.get<std::string>() : "");
  return found == kCommandNames.end() ? Command::kNone : static_cast<Command>(found - kCommandNames.begin());
}

bool is_live(RunState state) {
  return state == RunState::kStarting || state == RunState::kRunning || state == RunState::kPaused;
}

Json to_json(const Event& event) {
  Json json = {{"event", event.type}, {"time", event.time}, {"step", event.step}};
  for (const auto& [key, value] : event.details.items()) json.emplace(key, Json(value));
  return json;
}

Event event_from(const Json& json) {
  Event event{.type = json.at("event").get<std::string>(),
              .time = json.at("time").get<double>(),
              .step = json.at("step").get<std::int64_t>(),
              .details = json};
  for (const char* key : {"event", "time", "step"}) event.details.erase(key);
  return event;
}

Json to_json(const RunStatus& status) {
  return {{"state", to_string(status.state)},
          {"activity", status.activity},
          {"step", status.step},
          {"steps", status.steps},
          {"epoch", status.epoch},
          {"epochs", status.epochs},
          {"pids", status.pids},
          {"hosts", status.hosts},
          {"error", status.error.empty() ? Json() : Json(status.error)},
          {"error_kind", status.error.empty() ? Json() : Json(to_string(status.error_kind))},
          {"divergence", status.divergence.empty() ? Json() : Json(status.divergence)},
          {"stopped_by_signal", status.stopped_by_signal},
          {"time", to_json(status.time)}};
}

RunStatus status_from(const Json& json) {
  const auto* const name = std::ranges::find(kStateNames, json.at("state").get<std::string>());
  const auto text = [&](const char* key) { return json.value(key, Json()).is_string() ? json.value(key, "") : ""; };
  return {
      .state = name == kStateNames.end() ? RunState::kInterrupted : static_cast<RunState>(name - kStateNames.begin()),
      .activity = json.value("activity", ""),
      .step = json.at("step").get<std::int64_t>(),
      .steps = json.value("steps", std::int64_t{0}),
      .epoch = json.value("epoch", std::int64_t{0}),
      .epochs = json.value("epochs", std::int64_t{0}),
      .pids = json.value("pids", std::vector<std::int64_t>()),
      .hosts = json.value("hosts", std::vector<std::string>()),
      .error = text("error"),
      .error_kind = error_kind_named(json.value("error_kind", Json())),
      .divergence = text("divergence"),
      .stopped_by_signal = json.value("stopped_by_signal", false),
      .time = time_use_from(json.value("time", Json()))};
}

}  // namespace trainyard
