// One connection through the gateway: its two ends, and all that each kind of session needs of them.
#pragma once

#include <set>

#include "gateway/broker.hpp"
#include "gateway/dial.hpp"
#include "gateway/stream.hpp"
#include "gateway/supervisor_link.hpp"

namespace remand {

class Connection;

// What all connections share.
struct Services {
  const GatewayBrief& brief;
  SupervisorLink& supervisor;
  TlsSessions& tls;
  Broker broker;
  ByteBudget upload;
  ByteBudget download;
  std::set<Connection*> open;
  std::uint64_t last_number = 0;
};

class Connection {
 public:
  Connection(Services& shared, Fd accepted, Route destination);
  Connection(const Connection&) = delete;
  ~Connection();

  // Runs a session, and tells the supervisor whatever there is to tell about its end.
  Task<> run(Task<> session);
  // To the route's host. Throws a Refusal or a Failure.
  Task<> dial(bool is_plain_http);
  // To a port on the loopback of the host or, for an inbound connection, of the sandbox.
  Task<> dial_loopback(bool is_inbound);
  // Until both sides have finished.
  Task<> relay(FirstLineWatch* watch = nullptr);
  void abort();

  // The fields with which each of its records begins.
  Json record() const;
  Task<> report(const Refusal& refusal) const;
  Task<> report(const Failure& failure);
  Refusal refusal(std::string reason, Json grant = Json::object(), unsigned status = 403) const;

  Services& services;
  const Route route;
  Stream client;
  std::optional<Stream> server;
  // Set while `server` is a proxy that takes whole requests.
  const Proxy* plain_proxy = nullptr;
  // Whether `server` has had one.
  bool has_sent_request = false;
  // Out of the sandbox, and into it.
  Meter upload;
  Meter download;
  // False once all that the workload sent has been passed on.
  bool owes_upload = true;

 private:
  Task<Fd> announce_and_connect(Endpoint endpoint, std::uint64_t patience_ms);
  Task<> open_tunnel(const Proxy& proxy);
  Task<> relay_upload(Stream& inside, Stream& outside, FirstLineWatch* watch);

  std::uint64_t number_;
  const Proxy* proxy_ = nullptr;
  // Kept, so that a second dial goes where the first was checked to go.
  std::vector<Endpoint> endpoints_;
  bool is_inbound_ = false;
  bool is_announced_ = false;
  std::optional<std::string> failure_;
};

// Reads until the head is whole. False when the stream ends before the message has begun.
Task<bool> receive_head(Stream& stream, HttpReader& reader, Meter* meter = nullptr);

}  // namespace remand
