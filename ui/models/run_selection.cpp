#include "ui/models/run_selection.h"

#include <QSet>
#include <algorithm>
#include <array>

#include "ui/models/run_rows.h"
#include "ui/support/preferences.h"

namespace trainyard {
namespace {

constexpr auto kSelectedKey = "runs/selected";
constexpr auto kOverlaidKey = "runs/overlaid";
constexpr auto kColorsKey = "runs/colors";

bool endedByItself(RunState state) {
  return state == RunState::kFinished || state == RunState::kFailed || state == RunState::kInterrupted;
}

/// Returns the colour used by the fewest visible runs. Ties go to the colour used by the fewest runs overall.
int leastUsedSlot(const QVariantMap& taken, const QStringList& inView) {
  std::array<std::pair<int, int>, kRunColorSlots> uses{};
  for (const auto [run, slot] : taken.asKeyValueRange()) {
    auto& [here, anywhere] = uses.at(slot.toUInt() % kRunColorSlots);
    ++(inView.contains(run) ? here : anywhere);
  }
  return static_cast<int>(std::ranges::min_element(uses) - uses.begin());
}

}  // namespace

RunSelection::RunSelection() : colorSlots_(preference(kColorsKey).toMap()) {
  connect(&watcher_, &RunWatcher::listed, this, &RunSelection::updateList);
  connect(&watcher_, &RunWatcher::updated, this, [this](const RunSnapshot& run) {
    snapshots_[run.path] = run;
    coalesceTimer_.start();
  });
  coalesceTimer_.setSingleShot(true);
  connect(&coalesceTimer_, &QTimer::timeout, this, &RunSelection::shownChanged);
}

void RunSelection::select(const QString& run) {
  if (std::exchange(selected_, run) != run) follow();
}

void RunSelection::setOverlaid(const QString& run, bool overlaid) {
  overlaid_.removeAll(run);
  if (overlaid) overlaid_.append(run);
  follow();
}

void RunSelection::clearOverlays() {
  overlaid_.clear();
  follow();
}

QStringList RunSelection::wanted() const {
  QStringList runs = QStringList(selected_) + overlaid_;
  runs.removeAll(QString());
  runs.removeDuplicates();
  return runs;
}

void RunSelection::follow() {
  const QStringList runs = wanted();
  snapshots_.removeIf([&](auto entry) { return !runs.contains(entry.key()); });
  // A run keeps its colour, unless an earlier visible run has the same one and another is free.
  QSet<int> slotsInView;
  for (const QString& run : runs) {
    const bool clashes = runs.size() <= kRunColorSlots && slotsInView.contains(colorSlots_.value(run, -1).toInt());
    if (clashes || !colorSlots_.contains(run)) colorSlots_.insert(run, leastUsedSlot(colorSlots_, runs));
    slotsInView.insert(colorSlots_[run].toInt());
  }
  watcher_.follow(runs);
  setPreference(kColorsKey, colorSlots_);
  if (listed_) {
    setPreference(kSelectedKey, selected_);
    setPreference(kOverlaidKey, overlaid_);
  }
  emit rowsChanged();
  emit shownChanged();
}

void RunSelection::updateList(const QList<RunSummary>& runs) {
  const QList<RunSummary> before = std::exchange(known_, runs);
  const auto isKnown = [&runs](const QString& path) { return std::ranges::count(runs, path, &RunSummary::path) > 0; };
  for (const RunSummary& was : before) {
    if (!isActive(was.status.state)) continue;
    const auto now = std::ranges::find(runs, was.path, &RunSummary::path);
    if (now != runs.end() && endedByItself(now->status.state)) emit ended(*now);
  }

  const bool isFirst = !std::exchange(listed_, true);
  if (isFirst) overlaid_ = preference(kOverlaidKey).toStringList();
  const bool lostOverlays = overlaid_.removeIf(std::not_fn(isKnown)) > 0;
  const auto live = std::ranges::find_if(runs, [](const RunSummary& run) { return is_live(run.status.state); });
  if (selected_.isEmpty() && !runs.isEmpty()) {
    const QString last = preference(kSelectedKey).toString();
    select(live != runs.end() ? live->path : isKnown(last) ? last : runs.first().path);
  } else if (isFirst || lostOverlays) {
    follow();
  }
  emit rowsChanged();
  if (isFirst) emit firstListed(live != runs.end());
}

QList<RunSnapshot> RunSelection::shown() const {
  QList<RunSnapshot> runs = {selected()};
  for (const QString& run : overlaid_) {
    if (run != selected_ && snapshots_.contains(run)) runs.append(snapshots_[run]);
  }
  return runs;
}

QList<RunCurves> RunSelection::curves() const {
  QList<RunCurves> curves;
  const QList<RunSnapshot> runs = shown();
  for (const RunSnapshot& run : runs) {
    curves.append(RunCurves::of(run, colorSlots_.value(run.path).toInt(), runs.first().recipe.task));
  }
  return curves;
}

QList<Row> RunSelection::rows(const QString& filter) const {
  QList<Row> rows = runRows(known_, filter);
  for (Row& row : rows) {
    row.ticked = overlaid_.contains(row.key);
    if (*row.ticked || row.key == selected_) row.colorSlot = colorSlots_.value(row.key).toInt();
  }
  return rows;
}

}  // namespace trainyard
