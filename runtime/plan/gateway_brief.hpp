// What the supervisor and the gateway say to each other: lines of JSON on a stream socket, which is the
// gateway's standard input. The first line is the brief. After it, each line has a "kind".
//
// To the gateway:
//   secret    "name", "placeholder", "value", and "expires_ms" on the clock of `boot_clock_ms`
//   open      the secrets are all there, so the workload may be served
//   withdraw  no secret works any more
//   answer    the record with this "ticket" is in the log, so its action may go ahead
//   finish    the workload is gone: pass on what it sent
// To the supervisor:
//   ready     the trust files are filled, and the gateway is confined
//   resolve, connect, request, secret, disconnect
//             a record for the log, under "record", with a "ticket" when it wants an answer
//   deny      a Denial, under "record"
//   refused   nothing listens at the loopback "port" that the workload tried
//   failure   a granted destination could not be served: "message"
//   overrun   a byte "budget" has run out at "used"
//   finished  the "upload" and "download" totals. It can now be killed
//   fatal     why it cannot go on: "message"
#pragma once

#include <map>

#include "base/json.hpp"
#include "base/process.hpp"
#include "manifest/network.hpp"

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

// A socket that listens before the command starts.
struct StandingListener {
  enum class Kind : std::uint8_t { address, host_port, published_port };
  Kind kind;
  int descriptor;
  // Where its connections go. For a port, the address is either loopback.
  Endpoint destination;
};

// The numbers are descriptors that the gateway inherits, and negative for one that is absent.
struct GatewayBrief {
  NetworkGrants grants;
  NetworkLimits limits;
  Proxies proxies;
  // A file of the host's trust roots, and a folder of the same by hash. Either may be empty.
  std::string roots_file;
  std::string roots_folder;
  IdPair user;

  int resolver = -1;
  int socket_source = -1;
  std::vector<int> refusal_watchers;
  std::vector<StandingListener> listeners;
  // For a port that is redirected, the one at which to listen in its place.
  std::map<Port, Port> redirects;
  int pem_bundle = -1;
  int java_store = -1;

  std::vector<int> descriptors() const;
  static GatewayBrief from_json(const Json& json);
};

Json to_json(const GatewayBrief& brief);

// Goes on while the machine sleeps, as the life of a token does.
std::uint64_t boot_clock_ms();

}  // namespace remand
