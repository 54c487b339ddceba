#include "sandbox/network.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/units.hpp"
#include "host/network_settings.hpp"
#include "manifest/values.hpp"

namespace remand {
namespace {

constexpr int gateway_patience_ms = 30'000;
constexpr std::size_t most_notices = 20;

// The gateway could have been taken over, so it chooses neither a record's type nor its place in the chain.
bool is_record_of_gateway(std::string_view type, const Json& record) {
  return contains({"resolve", "connect", "request", "secret", "disconnect"}, type) &&
         std::none_of(record.keys().begin(), record.keys().end(), [](const std::string& key) {
           return contains({"seq", "time", "type", "id", "prev"}, key);
         });
}

}  // namespace

Network::Network(Blueprint& blueprint, Jail& jail, AuditLog& audit, const std::string& owner)
    : blueprint_(blueprint),
      grants_(blueprint.manifest.network),
      audit_(audit),
      proxies_(grants_.egress.empty() ? Proxies() : callers_proxies()),
      denials_(audit),
      secrets_({blueprint.id, owner}, audit, notices_) {
  if (grants_.opens_anything() && ::access(gateway_program().c_str(), X_OK) != 0)
    fail_errno("cannot run ", printable(gateway_program()), ", which belongs beside remand");
  const GatewaySockets& sockets = sockets_.emplace(jail, blueprint.plan, grants_);
  for (const Port port : sockets.clashing_ports()) {
    blueprint.plan.warnings.push_back(
        {cat("port ", port,
             " is granted for egress and nftables is not available, so a server inside may find it in use. ",
             "Bind that server to 127.0.0.1"),
         Warning::Shown::on_failure});
  }
  for (const Secret& secret : grants_.secrets) variables_.push_back(secrets_.issue(secret, jail.root()));
  if (!sockets.needs_gateway_at_once()) return;
  start_gateway();
  while (gateway_ && !is_ready_ && is_readable(gateway_->channel(), gateway_patience_ms)) hear_gateway();
  if (!is_ready_)
    fail(code::setup_failed, "the gateway does not start: ", gateway_error_.value_or("it gives no answer"));
}

std::vector<FdView> Network::sources() const {
  std::vector<FdView> all = sockets_ ? sockets_->triggers() : std::vector<FdView>();
  if (gateway_) all.push_back(gateway_->channel());
  for (const FdView source : secrets_.sources()) all.push_back(source);
  return all;
}

void Network::serve() {
  if (secrets_.renew() && gateway_) gateway_->send(secrets_.messages());
  if (gateway_) return hear_gateway();
  const auto triggers = sockets_ ? sockets_->triggers() : std::vector<FdView>();
  if (std::any_of(triggers.begin(), triggers.end(), [](FdView trigger) { return is_readable(trigger); }))
    start_gateway();
}

void Network::start_gateway() {
  const Limits& limits = blueprint_.limits;
  GatewayBrief brief{.grants = grants_,
                     .limits = {limits.upload_bytes, limits.download_bytes, limits.connections},
                     .proxies = proxies_,
                     .roots_file = blueprint_.facts.trust_roots.file,
                     .roots_folder = blueprint_.facts.trust_roots.folder,
                     .user = blueprint_.plan.host_ids};
  if (sockets_) sockets_->describe_in(brief);
  try {
    std::vector<Json> messages = secrets_.messages();
    messages.push_back(Json::object({{"kind", "open"}}));
    gateway_.emplace(brief).send(messages);
  } catch (const Error& error) {
    lose_gateway(error.what());
  }
  sockets_.reset();
}

void Network::lose_gateway(const std::string& how) {
  gateway_.reset();
  gateway_error_ = gateway_error_ ? cat(*gateway_error_, "; ", how) : how;
  audit_.record("gateway", Json::object({{"event", "died"}, {"error", *gateway_error_}}));
}

void Network::hear_gateway() {
  GatewayProcess& gateway = gateway_.value();
  const auto messages = gateway.receive();
  if (!messages) return lose_gateway(cat("it ", gateway.end(100).value_or("exited")));
  std::vector<Json> answers;
  for (const Json& message : *messages) {
    hear(message);
    if (const Json* ticket = message.find("ticket"))
      answers.push_back(Json::object({{"kind", "answer"}, {"ticket", ticket->integer()}}));
  }
  gateway.send(answers);
}

std::string Network::text_of(const Json& value) const { return printable_line(secrets_.redacted(value).text()); }

void Network::hear(const Json& message) {
  const std::string& kind = message["kind"].text();
  const Json& record = message["record"];
  if (is_record_of_gateway(kind, record)) {
    audit_.record(kind, record);
    uploaded_ += record["uploaded"].integer();
    downloaded_ += record["downloaded"].integer();
  } else if (kind == "deny") {
    denials_.add(Denial::from_json(secrets_.redacted(record)));
  } else if (kind == "refused") {
    hear_refused(static_cast<Port>(message["port"].integer()));
  } else if (kind == "failure" && notices_.size() < most_notices) {
    add_once(notices_, text_of(message["message"]));
  } else if (kind == "overrun" && !overrun_) {
    const Budgets& budgets = blueprint_.manifest.budgets;
    const bool is_upload = message["budget"].text() == "upload";
    overrun_ = {is_upload ? "upload" : "download",
                format_size((is_upload ? budgets.upload_bytes : budgets.download_bytes).value_or(0)),
                describe_size(message["used"].integer())};
  } else if (kind == "finished") {
    has_finished_ = true;
    uploaded_ = message["upload"].integer();
    downloaded_ = message["download"].integer();
  } else if (kind == "fatal") {
    gateway_error_ = text_of(message["message"]);
  }
  is_ready_ = is_ready_ || kind == "ready";
}

// Most often the workload is waiting for a server of its own. It is a denial only if the host has one.
void Network::hear_refused(Port port) {
  constexpr std::uint64_t freshness_ms = 1000;
  const auto publishes_it = [&](const PortPair& pair) { return pair.inside == port || pair.host == port; };
  if (std::any_of(grants_.published_ports.begin(), grants_.published_ports.end(), publishes_it)) return;
  if (!host_listeners_read_ms_ || elapsed_ms() - *host_listeners_read_ms_ > freshness_ms) {
    host_listeners_ = listening_ports();
    host_listeners_read_ms_ = elapsed_ms();
  }
  if (!host_listeners_.contains(port)) return;
  denials_.add({"connect", Endpoint{loopback_v4, port}.text(),
                "nothing listens there in the sandbox, and the host's server at that port is not granted",
                Json::object({{"ports", Json::object({{"host", Json::array().push(port)}})}})});
}

void Network::cancel() {
  secrets_.withdraw("cancelled");
  if (gateway_) gateway_->send(secrets_.messages());
}

void Network::close() {
  constexpr std::uint64_t patience_ms = 5000;
  secrets_.withdraw("stopped");
  // A command that was refused may have exited before anybody looked.
  serve();
  sockets_.reset();
  if (gateway_) {
    std::vector<Json> messages = secrets_.messages();
    messages.push_back(Json::object({{"kind", "finish"}}));
    gateway_->send(messages);
  }
  const std::uint64_t deadline_ms = elapsed_ms() + patience_ms;
  while (gateway_ && !has_finished_) {
    if (elapsed_ms() > deadline_ms) {
      lose_gateway("it did not end in time");
    } else if (is_readable(gateway_->channel(), 100)) {
      hear_gateway();
    }
  }
  gateway_.reset();
  denials_.close();
  secrets_.revoke();
}

Json Network::describe(const Denials::Mark& since) const {
  const Json network = Json::object({{"gateway", gateway_error_ ? "died"
                                                 : is_ready_    ? "used"
                                                                : "unused"},
                                     {"error", gateway_error_},
                                     {"upload_bytes", uploaded_},
                                     {"download_bytes", downloaded_}});
  return Json::object({{"denials", denials_.list(since)}, {"network", network}});
}

Strings Network::notices() const {
  Strings all = denials_.describe_all();
  all.insert(all.end(), notices_.begin(), notices_.end());
  if (gateway_error_)
    all.push_back(cat("the gateway died, and the network was closed from then on: ", *gateway_error_));
  return all;
}

}  // namespace remand
