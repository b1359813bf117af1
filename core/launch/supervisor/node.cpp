#include "launch/supervisor/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <system_error>
#include <thread>

#include "base/format.h"
#include "base/stopwatch.h"
#include "launch/ranks/failure_cause.h"
#include "run/known_runs.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

/// How long a node that knows the run cannot start stays to tell those that have not come yet.
constexpr auto kTimeToTell = 20s;
/// How long a shared file system may take to show one machine what another has written.
constexpr auto kTimeToShow = 10s;

// Node 0 answers a greeting with a welcome, or with a message under one of these keys.
constexpr const char* kRefused = "refused";
constexpr const char* kFailed = "failed";
constexpr const char* kComplete = "complete";

struct Master {
  std::string host;
  Endpoint endpoint;
};

Master find_master(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string_view digits = std::string_view(text).substr(colon + 1);
  int port = 0;
  const bool is_number = std::from_chars(digits.begin(), digits.end(), port).ptr == digits.end();
  if (colon == std::string::npos || colon == 0 || !is_number || port < 1 || port > kHighestPort) {
    throw InputError("Several nodes need --master HOST:PORT, which names node 0's machine and a free port on it.");
  }
  const std::string host = text.substr(0, colon);
  const std::optional<std::string> address = address_of(host);
  if (!address) throw InputError(fmt::format("--master names {}, which has no IPv4 address.", host));
  return {host, {*address, port}};
}

Greeting own_greeting(const RunRequest& request, const NodeOptions& options) {
  Greeting greeting{.node = options.rank, .nodes = options.nodes, .host = host_name()};
  try {
    greeting.terms = terms_of(request);
  } catch (const InputError& error) {
    greeting.error = error.what();
  }
  return greeting;
}

Door open_door(const Master& master) {
  try {
    return Door(Socket::listen(master.endpoint));
  } catch (const std::system_error& error) {
    throw InputError(fmt::format(
        "{}. Only one node may have --node-rank 0, and --master must name its machine and a free port.", error.what()));
  }
}

/// Node 0's wait for the others.
class Gathering {
 public:
  Gathering(Greeting own, const NodeOptions& options)
      : own_(std::move(own)), wait_(options.wait_seconds), deadline_(Clock::now() + wait_) {
    if (!own_.error.empty()) refuse(own_.name() + ": " + own_.error);
  }

  std::vector<Peer> complete(Door& door, const ProgressSink& progress) {
    for (admit(door); std::ssize(peers_) + 1 < own_.nodes && Clock::now() < deadline_; admit(door)) {
      const char* task = refusal_ ? "Telling the nodes why the run cannot start" : "Waiting for the nodes";
      if (progress) progress({task, std::ssize(peers_) + 1, own_.nodes});
      std::this_thread::sleep_for(kTick);
    }
    if (refusal_) throw InputError(own_.error.empty() ? *refusal_ : own_.error);
    if (std::ssize(peers_) + 1 < own_.nodes) give_up();
    return std::move(peers_);
  }

 private:
  void admit(Door& door) {
    // One that was ended while it waited may come again.
    if (!refusal_) std::erase_if(peers_, [](Peer& peer) { return peer.link.peek().has_value(); });
    for (Peer& peer : door.arrivals()) {
      if (const auto problem = refusal_ ? std::nullopt : objection(peer.greeting)) refuse(*problem);
      if (refusal_) peer.link.send({{kRefused, *refusal_}});
      peers_.push_back(std::move(peer));
    }
  }

  [[nodiscard]] bool has_come(int node) const {
    return std::ranges::any_of(peers_, [&](const Peer& peer) { return peer.greeting.node == node; });
  }

  [[nodiscard]] std::optional<std::string> objection(const Greeting& theirs) const {
    if (!theirs.error.empty()) return theirs.name() + ": " + theirs.error;
    if (theirs.nodes != own_.nodes) {
      return fmt::format("{} has --nodes {}, but node 0 has --nodes {}.", theirs.name(), theirs.nodes, own_.nodes);
    }
    if (has_come(theirs.node)) {
      return fmt::format("Two nodes have --node-rank {}. Give each its own, from 0 to {}.", theirs.node,
                         own_.nodes - 1);
    }
    return disagreement(theirs.name(), theirs.terms, "node 0", own_.terms);
  }

  void refuse(const std::string& reason) {
    refusal_ = reason;
    deadline_ = std::min(deadline_, Clock::now() + kTimeToTell);
    for (const Peer& peer : peers_) peer.link.send({{kRefused, reason}});
  }

  [[noreturn]] void give_up() const {
    std::vector<int> absent;
    for (int node = 1; node < own_.nodes; ++node) {
      if (!has_come(node)) absent.push_back(node);
    }
    const std::string message = fmt::format("Node {} did not come within {}. --wait allows longer.",
                                            fmt::join(absent, ", "), describe_duration(wait_.count()));
    for (const Peer& peer : peers_) peer.link.send({{kFailed, message}});
    throw std::runtime_error(message);
  }

  Greeting own_;
  std::chrono::seconds wait_;
  Clock::time_point deadline_;
  std::vector<Peer> peers_;
  std::optional<std::string> refusal_;
};

PreparedRun prepare_for_all(const RunRequest& request, const std::vector<Peer>& peers, const ProgressSink& progress) {
  const auto tell = [&](const Json& message) {
    for (const Peer& peer : peers) peer.link.send(message);
  };
  try {
    return prepare_run(request, {.nodes = static_cast<int>(peers.size()) + 1}, progress);
  } catch (const AlreadyComplete& complete) {
    tell({{kComplete, complete.what()}, {"run", complete.run().string()}});
    throw;
  } catch (const std::exception& error) {
    const bool is_refusal = dynamic_cast<const InputError*>(&error) != nullptr;
    tell({{is_refusal ? kRefused : kFailed, fmt::format("Node 0 ({}): {}", host_name(), error.what())}});
    throw;
  }
}

Node lead(const RunRequest& request, std::optional<Door> door, std::vector<Peer> peers, const ProgressSink& progress) {
  PreparedRun run = prepare_for_all(request, peers, progress);
  const auto ranks = static_cast<int>(*run.recipe.parallel.ranks);
  const std::string address = peers.empty() ? kLoopbackAddress : peers.front().link.socket().own_end().address;
  Seats seats = Seats::open(ranks / (static_cast<int>(peers.size()) + 1), ranks, address);
  for (const Peer& peer : peers) {
    peer.link.send({{"run", run.recipe.output.string()},
                    {"start", start_id(run.recipe.output)},
                    {"status", to_json(run.status)},
                    {"notices", run.notices},
                    {"ranks_each", seats.count},
                    {"address", seats.store.address},
                    {"port", seats.store.port}});
  }
  return {.recipe = run.recipe,
          .status = run.status,
          .notices = run.notices,
          .seats = std::move(seats),
          .peers = std::move(peers),
          .lock = std::move(run.lock),
          .door = std::move(door),
          .needs = run.needs};
}

NodeLink greet(const Greeting& own, const NodeOptions& options, const Master& master, const ProgressSink& progress) {
  const std::chrono::seconds wait(options.wait_seconds);
  const auto deadline = Clock::now() + (own.error.empty() ? wait : std::min(wait, kTimeToTell));
  std::optional<Socket> socket;
  while (!(socket = Socket::connect(master.endpoint)) && Clock::now() < deadline) {
    const char* task = own.error.empty() ? "Waiting for node 0" : "Telling node 0 why the run cannot start";
    if (progress) progress({fmt::format("{} at {}", task, options.master)});
    std::this_thread::sleep_for(8 * kTick);
  }
  if (socket) socket->send(json_line(own.to_json()) + "\n");
  if (!own.error.empty()) throw InputError(own.error);
  if (!socket) {
    throw std::runtime_error(fmt::format("Node 0 did not answer at {} within {}. --wait allows longer.", options.master,
                                         describe_duration(wait.count())));
  }
  return NodeLink(std::move(*socket));
}

Json await_welcome(NodeLink& link, const NodeOptions& options, const ProgressSink& progress) {
  // With no deadline: node 0 keeps its own for the nodes, and may then have a model to download.
  while (!link.peek()) {
    if (progress) progress({"Waiting for node 0 at " + options.master + " to start the run"});
    std::this_thread::sleep_for(kTick);
  }
  Json answer = link.take();
  const auto text = [&](const char* key) { return answer.at(key).get<std::string>(); };
  if (answer.contains(kRefused)) throw InputError(text(kRefused));
  if (answer.contains(kFailed)) throw std::runtime_error(text(kFailed));
  if (answer.contains(kComplete)) throw AlreadyComplete(text(kComplete), text("run"));
  if (!answer.contains("start")) {
    throw std::runtime_error(
        fmt::format("Node 0 went away before the run began, or another program listens at {}.", options.master));
  }
  return answer;
}

void require_shared(const fs::path& run, const std::string& start) {
  for (const auto deadline = Clock::now() + kTimeToShow; start_id(run) != start || !is_locked(run);) {
    if (Clock::now() > deadline) {
      throw FileError(run,
                      "This machine does not see node 0's run here, or not its lock. All nodes must share the "
                      "folder, at one path, on a file system whose locks hold across machines.");
    }
    std::this_thread::sleep_for(kTick);
  }
}

Node follow(const Greeting& own, const NodeOptions& options, const Master& master, const ProgressSink& progress) {
  NodeLink link = greet(own, options, master, progress);
  const Json welcome = await_welcome(link, options, progress);
  Node node{.rank = own.node,
            .status = status_from(welcome.at("status")),
            .notices = welcome.at("notices").get<std::vector<std::string>>()};
  const int each = welcome.at("ranks_each").get<int>();
  node.seats = {.first = own.node * each,
                .count = each,
                .total = own.nodes * each,
                .store = {welcome.at("address").get<std::string>(), welcome.at("port").get<int>()}};
  const fs::path run = welcome.at("run").get<std::string>();
  try {
    require_shared(run, welcome.at("start").get<std::string>());
    node.recipe = read_run_recipe(run);
  } catch (const InputError& error) {
    link.send(to_json(Cause{Cause::Kind::kUnreported, own.name() + ": " + error.what()}));
    throw;
  }
  remember_run(run);
  node.peers.push_back({{.host = master.host}, std::move(link)});
  return node;
}

}  // namespace

Node join_run(const RunRequest& request, const NodeOptions& options, const ProgressSink& progress) {
  if (options.rank >= options.nodes) {
    throw InputError(
        fmt::format("--node-rank counts from 0, so {} needs --nodes {} or more.", options.rank, options.rank + 1));
  }
  if (options.nodes == 1) return lead(request, std::nullopt, {}, progress);

  const Master master = find_master(options.master);
  const Greeting own = own_greeting(request, options);
  if (options.rank != 0) return follow(own, options, master, progress);
  Door door = open_door(master);
  std::vector<Peer> peers = Gathering(own, options).complete(door, progress);
  return lead(request, std::move(door), std::move(peers), progress);
}

void turn_away_latecomers(Node& node) {
  if (!node.door) return;
  for (const Peer& late : node.door->arrivals()) {
    late.link.send({{kRefused, fmt::format("The run at that --master has all its {} nodes, and is training in {}.",
                                           node.peers.size() + 1, node.recipe.output.string())}});
  }
}

}  // namespace trainyard
