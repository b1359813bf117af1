#include "run/queue_turns.h"

#include <algorithm>

namespace trainyard {
namespace {

using Cards = std::vector<std::int64_t>;

void take(Share& free, const Share& taken) {
  for (const std::int64_t card : taken.cards) std::erase(free.cards, card);
  free.cards.erase(free.cards.begin(), free.cards.begin() + std::min(taken.any_cards, std::ssize(free.cards)));
  free.cores -= taken.cores;
  free.host_bytes -= taken.host_bytes;
}

/// A run that wants more than there is gets its turn when all of that is free, and then says for itself what it lacks.
bool fits(const Share& wanted, const Share& free, const Share& machine, const Cards& named) {
  const auto is_enough = [](std::int64_t need, std::int64_t left, std::int64_t all) {
    return need == 0 || std::min(need, all) <= left;
  };
  const auto is_taken = [&](std::int64_t card) {
    return std::ranges::count(named, card) > 0 ||
           std::ranges::count(machine.cards, card) > std::ranges::count(free.cards, card);
  };
  return std::ranges::none_of(wanted.cards, is_taken) &&
         is_enough(wanted.any_cards, std::ssize(free.cards), std::ssize(machine.cards)) &&
         is_enough(wanted.cores, free.cores, machine.cores) &&
         is_enough(wanted.host_bytes, free.host_bytes, machine.host_bytes);
}

}  // namespace

std::vector<std::optional<Cards>> take_turns(const Share& machine, const std::vector<Share>& live,
                                             const std::vector<Share>& waiting) {
  Share free = machine;
  // Runs may name GPUs that the machine does not hand out.
  Cards named;
  const auto hold = [&](const Share& run) {
    take(free, run);
    named.insert(named.end(), run.cards.begin(), run.cards.end());
  };
  for (const Share& run : live) hold(run);
  std::vector<std::optional<Cards>> turns;
  for (const Share& run : waiting) {
    std::optional<Cards>& turn = turns.emplace_back();
    if (fits(run, free, machine, named)) {
      turn = run.cards;
      turn->insert(turn->end(), free.cards.begin(),
                   free.cards.begin() + std::min(run.any_cards, std::ssize(free.cards)));
    }
    hold(run);
  }
  return turns;
}

}  // namespace trainyard
