#include "parallel/rank_place.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/system.h"

namespace trainyard {
namespace {

std::optional<int> number_in(const char* variable) {
  const auto text = environment(variable);
  if (!text) return std::nullopt;
  int value = 0;
  if (std::from_chars(text->data(), text->data() + text->size(), value).ec != std::errc() || value < 0) {
    throw InputError(fmt::format("The variable {} is '{}'. Expected a whole number.", variable, *text));
  }
  return value;
}

}  // namespace

RankPlace RankPlace::from_environment() {
  RankPlace place;
  place.ranks = number_in("WORLD_SIZE").value_or(1);
  place.rank = number_in("RANK").value_or(0);
  place.local_rank = number_in("LOCAL_RANK").value_or(place.rank);
  place.local_ranks = std::max(1, number_in("LOCAL_WORLD_SIZE").value_or(place.ranks));
  place.threads = std::max(1, number_in("OMP_NUM_THREADS").value_or(usable_cores() / place.local_ranks));
  place.master_address = environment("MASTER_ADDR").value_or("");
  place.master_port = number_in("MASTER_PORT").value_or(0);
  place.store_socket = number_in("TRAINYARD_STORE_FD");
  // torchrun also exports this as "False".
  place.launcher_serves_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";

  if (place.rank >= place.ranks) {
    throw InputError(fmt::format("RANK is {}, but WORLD_SIZE is {}.", place.rank, place.ranks));
  }
  if (place.ranks > 1 && (place.master_address.empty() || place.master_port == 0)) {
    throw InputError("Several ranks need MASTER_ADDR and MASTER_PORT. Start them with trainyard train or torchrun.");
  }
  return place;
}

}  // namespace trainyard
