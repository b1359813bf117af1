#include "launch/supervisor/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <system_error>
#include <thread>

#include "base/format.h"
#include "base/messages.h"
#include "base/stopwatch.h"
#include "launch/ranks/failure_cause.h"
#include "run/known_runs.h"
#include "run/run_folder.h"

namespace trainyard {
namespace {

using namespace std::chrono_literals;

/// After an error, how long a node waits for the other nodes to connect, so that it can send them the error.
constexpr auto kErrorBroadcastTimeout = 20s;
/// How long a shared file system may take to show one machine's writes on another.
constexpr auto kSharedFolderTimeout = 10s;

// Node 0 answers a handshake with the run's details, or with a message under one of these keys.
constexpr const char* kRefused = "refused";
constexpr const char* kFailed = "failed";
constexpr const char* kComplete = "complete";

/// Prefixes the message with the node on which the error happened.
ErrorInfo on_node(const std::string& node_name, ErrorInfo error) {
  error.message = node_name + ": " + error.message;
  return error;
}

struct Master {
  std::string host;
  Endpoint endpoint;
};

Master find_master(const std::string& text) {
  const std::size_t colon = text.find(':');
  const std::string_view digits = std::string_view(text).substr(colon + 1);
  int port = 0;
  const bool is_number = std::from_chars(digits.begin(), digits.end(), port).ptr == digits.end();
  if (colon == std::string::npos || colon == 0 || !is_number || port < 1 || port > kMaxPort) {
    throw InputError("Several nodes need --master HOST:PORT, which names node 0's machine and a free port on it.");
  }
  const std::string host = text.substr(0, colon);
  const std::optional<std::string> address = address_of(host);
  if (!address) throw InputError(fmt::format("--master names {}, which has no IPv4 address.", host));
  return {host, {*address, port}};
}

Handshake own_handshake(const RunRequest& request, const NodeOptions& options) {
  Handshake handshake{.node = options.rank, .nodes = options.nodes, .host = host_name()};
  try {
    handshake.request = resolve_request(request);
  } catch (const InputError& error) {
    handshake.error = error.info();
  }
  return handshake;
}

NodeListener open_listener(const Master& master) {
  try {
    return NodeListener(Socket::listen(master.endpoint));
  } catch (const std::system_error& error) {
    throw InputError(fmt::format(
        "{}. Only one node may have --node-rank 0, and --master must name its machine and a free port.", error.what()));
  }
}

/// Node 0's side of the rendezvous: waits for the other nodes, and checks that they got the same command.
class Rendezvous {
 public:
  Rendezvous(Handshake own, const NodeOptions& options)
      : own_(std::move(own)), wait_(options.wait_seconds), deadline_(Clock::now() + wait_) {
    if (own_.error) refuse(on_node(own_.name(), *own_.error));
  }

  std::vector<Peer> wait_for_nodes(NodeListener& listener, const ProgressSink& progress) {
    for (admit(listener); std::ssize(peers_) + 1 < own_.nodes && Clock::now() < deadline_; admit(listener)) {
      const char* task = refusal_ ? "Telling the nodes why the run cannot start" : "Waiting for the nodes";
      if (progress) progress({task, std::ssize(peers_) + 1, own_.nodes});
      std::this_thread::sleep_for(kPollInterval);
    }
    if (refusal_) throw InputError(own_.error.value_or(*refusal_));
    if (std::ssize(peers_) + 1 < own_.nodes) throw_timeout();
    return std::move(peers_);
  }

 private:
  void admit(NodeListener& listener) {
    // A node that disconnected while waiting may connect again.
    if (!refusal_) std::erase_if(peers_, [](Peer& peer) { return peer.link.peek().has_value(); });
    for (Peer& peer : listener.accept_nodes()) {
      if (const auto problem = refusal_ ? std::nullopt : reason_to_reject(peer.handshake)) refuse(*problem);
      if (refusal_) peer.link.send({{kRefused, to_json(*refusal_)}});
      peers_.push_back(std::move(peer));
    }
  }

  [[nodiscard]] bool has_joined(int node) const {
    return std::ranges::any_of(peers_, [&](const Peer& peer) { return peer.handshake.node == node; });
  }

  [[nodiscard]] std::optional<ErrorInfo> reason_to_reject(const Handshake& theirs) const {
    if (theirs.error) return on_node(theirs.name(), *theirs.error);
    const std::optional<std::string> mismatch = find_mismatch(theirs);
    if (!mismatch) return std::nullopt;
    return ErrorInfo{ErrorKind::kBadInput, *mismatch};
  }

  [[nodiscard]] std::optional<std::string> find_mismatch(const Handshake& theirs) const {
    if (theirs.nodes != own_.nodes) {
      return fmt::format("{} has --nodes {}, but node 0 has --nodes {}.", theirs.name(), theirs.nodes, own_.nodes);
    }
    if (has_joined(theirs.node)) {
      return fmt::format("Two nodes have --node-rank {}. Give each node its own, from 0 to {}.", theirs.node,
                         own_.nodes - 1);
    }
    return find_request_mismatch(theirs.name(), theirs.request, "node 0", own_.request);
  }

  void refuse(const ErrorInfo& reason) {
    refusal_ = reason;
    deadline_ = std::min(deadline_, Clock::now() + kErrorBroadcastTimeout);
    for (const Peer& peer : peers_) peer.link.send({{kRefused, to_json(reason)}});
  }

  [[noreturn]] void throw_timeout() const {
    std::vector<int> missing;
    for (int node = 1; node < own_.nodes; ++node) {
      if (!has_joined(node)) missing.push_back(node);
    }
    const std::string message = fmt::format("Node {} did not connect within {}. Raise --wait to wait longer.",
                                            fmt::join(missing, ", "), describe_duration(wait_.count()));
    for (const Peer& peer : peers_) peer.link.send({{kFailed, to_json(ErrorInfo{.message = message})}});
    throw std::runtime_error(message);
  }

  Handshake own_;
  std::chrono::seconds wait_;
  Clock::time_point deadline_;
  std::vector<Peer> peers_;
  std::optional<ErrorInfo> refusal_;
};

PreparedRun prepare_for_all(const RunRequest& request, const std::vector<Peer>& peers, const ProgressSink& progress) {
  const auto broadcast = [&](const Json& message) {
    for (const Peer& peer : peers) peer.link.send(message);
  };
  try {
    return prepare_run(request, {.nodes = static_cast<int>(peers.size()) + 1}, progress);
  } catch (const AlreadyComplete& complete) {
    broadcast({{kComplete, complete.what()}, {"run", complete.run().string()}});
    throw;
  } catch (const std::exception& error) {
    const bool is_refusal = dynamic_cast<const InputError*>(&error) != nullptr;
    broadcast({{is_refusal ? kRefused : kFailed,
                to_json(on_node(fmt::format("Node 0 ({})", host_name()), error_info(error)))}});
    throw;
  }
}

Node start_as_leader(const RunRequest& request, std::optional<NodeListener> listener, std::vector<Peer> peers,
                     const ProgressSink& progress) {
  PreparedRun run = prepare_for_all(request, peers, progress);
  const auto ranks = static_cast<int>(*run.recipe.parallel.ranks);
  const std::string address = peers.empty() ? kLoopbackAddress : peers.front().link.socket().local_endpoint().address;
  RankAssignment assignment = RankAssignment::open(ranks / (static_cast<int>(peers.size()) + 1), ranks, address);
  for (const Peer& peer : peers) {
    peer.link.send({{"run", run.recipe.output.string()},
                    {"start", start_id(run.recipe.output)},
                    {"status", to_json(run.status)},
                    {"notices", run.notices},
                    {"ranks_per_node", assignment.count},
                    {"address", assignment.store.address},
                    {"port", assignment.store.port}});
  }
  return {.recipe = run.recipe,
          .status = run.status,
          .notices = run.notices,
          .assignment = std::move(assignment),
          .peers = std::move(peers),
          .lock = std::move(run.lock),
          .listener = std::move(listener),
          .plan = run.plan};
}

NodeLink connect_to_leader(const Handshake& own, const NodeOptions& options, const Master& master,
                           const ProgressSink& progress) {
  const std::chrono::seconds wait(options.wait_seconds);
  const auto deadline = Clock::now() + (own.error ? std::min(wait, kErrorBroadcastTimeout) : wait);
  std::optional<Socket> socket;
  while (!(socket = Socket::connect(master.endpoint)) && Clock::now() < deadline) {
    const char* task = own.error ? "Telling node 0 why the run cannot start" : "Waiting for node 0";
    if (progress) progress({fmt::format("{} at {}", task, options.master)});
    std::this_thread::sleep_for(8 * kPollInterval);
  }
  if (socket) socket->send(json_line(own.to_json()) + "\n");
  if (own.error) throw InputError(*own.error);
  if (!socket) {
    throw std::runtime_error(fmt::format("Node 0 did not answer at {} within {}. Raise --wait to wait longer.",
                                         options.master, describe_duration(wait.count())));
  }
  return NodeLink(std::move(*socket));
}

Json await_run_details(NodeLink& link, const NodeOptions& options, const ProgressSink& progress) {
  // There is no deadline here: node 0 has its own for the rendezvous, and may then have a model to download.
  while (!link.peek()) {
    if (progress) progress({"Waiting for node 0 at " + options.master + " to start the run"});
    std::this_thread::sleep_for(kPollInterval);
  }
  Json answer = link.take();
  const auto text = [&](const char* key) { return answer.at(key).get<std::string>(); };
  if (answer.contains(kRefused)) throw InputError(error_from(answer.at(kRefused)));
  if (answer.contains(kFailed)) throw TypedError(error_from(answer.at(kFailed)));
  if (answer.contains(kComplete)) throw AlreadyComplete(text(kComplete), text("run"));
  if (!answer.contains("start")) {
    throw std::runtime_error(
        fmt::format("Node 0 disconnected before the run started, or another program listens at {}.", options.master));
  }
  return answer;
}

void require_shared_folder(const fs::path& run, const std::string& start) {
  for (const auto deadline = Clock::now() + kSharedFolderTimeout; start_id(run) != start || !is_locked(run);) {
    if (Clock::now() > deadline) {
      throw FileError(run,
                      "This machine cannot see node 0's run folder or its lock. All nodes must share the "
                      "folder, at the same path, on a file system whose locks work across machines.");
    }
    std::this_thread::sleep_for(kPollInterval);
  }
}

Node join_as_follower(const Handshake& own, const NodeOptions& options, const Master& master,
                      const ProgressSink& progress) {
  NodeLink link = connect_to_leader(own, options, master, progress);
  const Json details = await_run_details(link, options, progress);
  Node node{.rank = own.node,
            .status = status_from(details.at("status")),
            .notices = details.at("notices").get<std::vector<std::string>>()};
  const int ranks_per_node = details.at("ranks_per_node").get<int>();
  node.assignment = {.first = own.node * ranks_per_node,
                     .count = ranks_per_node,
                     .total = own.nodes * ranks_per_node,
                     .store = {details.at("address").get<std::string>(), details.at("port").get<int>()}};
  const fs::path run = details.at("run").get<std::string>();
  try {
    require_shared_folder(run, details.at("start").get<std::string>());
    node.recipe = read_run_recipe(run);
  } catch (const InputError& error) {
    link.send(to_json(FailureCause{FailureCause::Evidence::kUnreported, on_node(own.name(), error.info())}));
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
  if (options.nodes == 1) return start_as_leader(request, std::nullopt, {}, progress);

  const Master master = find_master(options.master);
  const Handshake own = own_handshake(request, options);
  if (options.rank != 0) return join_as_follower(own, options, master, progress);
  NodeListener listener = open_listener(master);
  std::vector<Peer> peers = Rendezvous(own, options).wait_for_nodes(listener, progress);
  return start_as_leader(request, std::move(listener), std::move(peers), progress);
}

void reject_late_nodes(Node& node) {
  if (!node.listener) return;
  for (const Peer& late : node.listener->accept_nodes()) {
    const std::string message = fmt::format("The run at that --master has all its {} nodes, and is training in {}.",
                                            node.peers.size() + 1, node.recipe.output.string());
    late.link.send({{kRefused, to_json(ErrorInfo{ErrorKind::kBadInput, message})}});
  }
}

}  // namespace trainyard
