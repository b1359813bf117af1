#include "infer/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "infer/inference_batch.h"

namespace trainyard {

std::int64_t Scheduler::Task::max_length() const {
  const GenerateOptions& options = request.options;
  return std::min(options.context, std::ssize(request.prompt) + std::min(options.max_new_tokens, options.context));
}

std::span<const Token> Scheduler::Task::reusable_prompt() const {
  // The last token is always computed, because its logits are needed.
  return std::span(request.prompt).first(has_audio() ? 0 : request.prompt.size() - 1);
}

std::int64_t Scheduler::Task::uncached() const {
  return std::ssize(search->live().front().tokens) - std::ssize(slots.front()->tokens);
}

void Scheduler::submit(GenerateRequest request) {
  GenerateOptions& options = request.options;
  const std::int64_t room = limits_.cache_tokens / options.beams;
  if (room < options.context && std::ssize(request.prompt) >= room) {
    throw TypedError(ErrorKind::kOutOfMemory,
                     fmt::format("A prompt has {} tokens, but the free memory holds a KV cache of only {}{}.",
                                 request.prompt.size(), room, options.beams > 1 ? " for each beam" : ""));
  }
  options.context = std::min(options.context, room);
  Task& task = waiting_.emplace_back(Task{std::move(request)});
  task.search = Search::of(format_, task.request);
}

void Scheduler::retire(std::list<Task>& tasks) {
  for (auto task = tasks.begin(); task != tasks.end();) {
    const auto& is_interrupted = task->request.options.is_interrupted;
    if (!task->search->live().empty() && is_interrupted && is_interrupted()) task->search->interrupt();
    if (!task->search->live().empty()) {
      ++task;
      continue;
    }
    for (Slot* slot : task->slots) slot->is_busy = false;
    Reply reply = task->search->take_reply();
    reply.cached_tokens = task->cached_tokens;
    const auto on_finish = std::move(task->request.on_finish);
    task = tasks.erase(task);
    if (on_finish) on_finish(std::move(reply));
  }
}

DecodingPass Scheduler::next_pass() {
  retire(running_);
  retire(waiting_);
  std::int64_t room = limits_.pass_tokens;
  for (Task& task : running_) {
    task.scheduled = 1;
    room -= std::ssize(task.search->live());
  }
  bool has_prefill = false;
  for (Task& task : running_) {
    if (!task.is_in_prefill()) continue;
    task.scheduled += std::clamp<std::int64_t>(room, 0, task.uncached() - 1);
    room -= task.scheduled - 1;
    has_prefill = true;
  }
  admit(room, has_prefill);
  DecodingPass pass;
  for (Task& task : running_) add_to_pass(task, pass);
  return pass;
}

std::int64_t Scheduler::reserve_slots() {
  std::int64_t count = 0;
  std::int64_t length = 0;
  for (const Task& task : running_) {
    count += task.request.options.beams;
    length = std::max(length, task.max_length());
  }
  std::int64_t fitting = 0;
  for (const Task& task : waiting_) {
    const std::int64_t more = count + task.request.options.beams;
    const std::int64_t longer = std::max(length, task.max_length());
    if (count > 0 && (more > limits_.sequences || more * longer > limits_.cache_tokens)) break;
    count = more;
    length = longer;
    ++fitting;
  }
  if (fitting > 0) slots_.reserve(count, length);
  return fitting;
}

bool Scheduler::should_wait_for_prefix(const Task& task) const {
  // The other's recurrent state would have moved past the prefix by then.
  if (slots_.is_recurrent()) return false;
  // Computing a shorter prefix again costs less than holding up the queue.
  constexpr std::int64_t kWorthWaiting = 16;
  const std::int64_t cached = slots_.cached_length(task.reusable_prompt());
  return std::ranges::any_of(running_, [&](const Task& other) {
    return other.is_in_prefill() &&
           shared_length(other.reusable_prompt(), task.reusable_prompt()) >= cached + kWorthWaiting;
  });
}

void Scheduler::admit(std::int64_t room, bool has_prefill) {
  for (std::int64_t fitting = reserve_slots(); fitting > 0 && room > 0; --fitting) {
    Task& task = waiting_.front();
    // The encoder takes a clip whole, so its prompt exceeds the room if it has to.
    if (task.has_audio() && has_prefill && std::ssize(task.request.prompt) > room) break;
    if (should_wait_for_prefix(task)) break;
    task.slots = {slots_.acquire(task.reusable_prompt())};
    while (std::ssize(task.slots) < task.request.options.beams) task.slots.push_back(slots_.acquire({}));
    for (Slot* slot : task.slots) slot->has_audio = task.has_audio();
    task.cached_tokens = std::ssize(task.slots.front()->tokens);
    task.scheduled = task.has_audio() ? task.uncached() : std::min(room, task.uncached());
    room -= task.scheduled;
    has_prefill = true;
    // A batch's clips belong to its first samples.
    running_.splice(task.has_audio() ? running_.begin() : running_.end(), waiting_, waiting_.begin());
  }
  slots_.flush();
}

void Scheduler::add_to_pass(Task& task, DecodingPass& pass) {
  if (task.has_audio() && task.is_in_prefill()) {
    std::ranges::copy(std::exchange(task.request.features, {}), std::back_inserter(pass.tokens.features));
    pass.tokens.feature_rows.push_back(task.request.feature_rows);
  }
  const bool needs_logits = task.scheduled == task.uncached();
  for (std::size_t beam = 0; const Hypothesis& hypothesis : task.search->live()) {
    Slot& slot = *task.slots[beam++];
    const std::int64_t cached = std::ssize(slot.tokens);
    const std::span<const Token> tokens = std::span(hypothesis.tokens).subspan(cached, task.scheduled);
    append_sequence(pass.tokens, tokens, cached, needs_logits ? 1 : 0);
    pass.sequences.push_back({slot.first_row, cached, task.scheduled, slot.index});
    if (needs_logits) pass.queries.push_back(task.search->query(hypothesis));
    slot.tokens.insert(slot.tokens.end(), tokens.begin(), tokens.end());
  }
}

void Scheduler::advance(std::span<const Choices> choices) {
  for (Task& task : running_) {
    if (task.is_in_prefill()) continue;
    const std::size_t rows = task.search->live().size();
    task.search->advance(choices.first(rows));
    choices = choices.subspan(rows);
    if (task.slots.size() > 1) follow_parents(task);
  }
  slots_.flush();
  retire(running_);
}

void Scheduler::follow_parents(Task& task) {
  const std::vector<Hypothesis>& live = task.search->live();
  // A parent's first child keeps its slot. The other children take the slots of the beams that ended.
  std::vector<Slot*> spare = task.slots;
  std::vector<Slot*> slots(spare.size());
  for (std::size_t beam = 0; beam < live.size(); ++beam) slots[beam] = std::exchange(spare[live[beam].parent], nullptr);
  std::erase(spare, nullptr);
  for (std::size_t beam = 0, used = 0; beam < slots.size(); ++beam) {
    if (slots[beam] != nullptr) continue;
    slots[beam] = spare[used++];
    if (beam >= live.size()) continue;
    const Slot& parent = *task.slots[live[beam].parent];
    slots_.assign(*slots[beam], parent, std::ssize(parent.tokens));
  }
  task.slots = std::move(slots);
}

}  // namespace trainyard
