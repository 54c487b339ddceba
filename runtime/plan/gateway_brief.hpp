// What the supervisor and the gateway say to each other: lines of JSON on a stream socket, which is the
// gateway's standard input. The first line is the brief. After it, each line has a "kind".
//
// To the gateway:
//   terms     the whole of GatewayTerms, at the start and at each change
//   answer    to the message with this "ticket": its action may go ahead, unless there is a "denial"
//   sync      say "synced", with this "number", once all that has happened so far is reported
//   finish    the workload is gone: pass on what it sent
// To the supervisor. A message with a "ticket" waits for its answer, and "tcp" or "udp" is the workload's port:
//   ready     the trust files are filled, and the gateway is confined
//   resolve, connect, request, secret, disconnect
//             a record for the log, under "record"
//   question  whether the "action" with these "fields" may happen
//   deny      a Denial, under "record"
//   refused   nothing listens at the loopback "port" that the workload tried
//   failure   a granted destination could not be served: "message"
//   overrun   a byte "budget" has run out at "used"
//   synced    the "upload" and "download" totals, and an "error" when a door of the latest terms cannot be opened
//   finished  the same totals. It can now be killed
//   fatal     why it cannot go on: "message"
#pragma once

#include <map>

#include "base/json.hpp"
#include "manifest/network.hpp"
#include "plan/facts.hpp"

namespace remand {

struct Proxy {
  HostAndPort place;
  // The value of Proxy-Authorization, or empty.
  std::string authorization;
};

// From the caller's HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
struct Proxies {
  std::optional<Proxy> tunnel;
  std::optional<Proxy> plain;
  std::string exceptions;
};

struct NetworkLimits {
  std::optional<std::uint64_t> upload_bytes;
  std::optional<std::uint64_t> download_bytes;
  std::uint64_t connections = 0;
};

// The numbers are descriptors that the gateway inherits, and negative for one that is absent.
struct GatewayBrief {
  NetworkLimits limits;
  Proxies proxies;
  // A file of the host's trust roots, and a folder of the same by hash. Either may be empty.
  std::string roots_file;
  std::string roots_folder;
  // What the sandbox trusts besides: PEM, and the gateway's own authority.
  std::string added_roots;
  bool has_authority = false;
  IdPair user;

  int resolver = -1;
  int socket_source = -1;
  std::vector<int> refusal_watchers;
  std::map<Door, int> listeners;
  // For a port that is redirected, the one at which to listen in its place.
  std::map<Port, Port> redirects;
  int pem_bundle = -1;
  int java_store = -1;

  std::vector<int> descriptors() const;
  static GatewayBrief from_json(const Json& json);
};

Json to_json(const GatewayBrief& brief);

// A brokered secret, under one placeholder. The gateway is not told the secret's source.
struct Lease {
  Secret secret;
  std::string placeholder;
  std::string value;
  // On the clock of `boot_clock_ms`.
  std::optional<std::uint64_t> expires_ms;
  // Why it works no more. Empty until then.
  std::string ending;
};

// What the gateway allows at the moment.
struct GatewayTerms {
  // In the gateway, its `secrets` are those of the leases.
  NetworkGrants grants;
  std::vector<Lease> leases;
  // Each connection and each visible request needs the supervisor's consent.
  bool asks = false;

  static GatewayTerms from_json(const Json& json);
};

Json to_json(const GatewayTerms& terms);

// Goes on while the machine sleeps, as the life of a token does.
std::uint64_t boot_clock_ms();

}  // namespace remand
