// A host, as a manifest, a TLS hello or a Host header spells it.
#include <arpa/inet.h>

#include "base/address.hpp"
#include "base/text.hpp"
#include "fuzz.hpp"

void remand::fuzz(std::string_view input) {
  if (const auto range = Subnet::parse(input)) {
    const auto again = Subnet::parse(range->text());
    expect(again && again->holds(range->start) && again->prefix == range->prefix, "a range reads back");
  }
  const auto parts = split_port(input);
  const auto host = parts ? parse_host(parts->host) : std::nullopt;
  if (!parts || !host) return;
  expect(parse_host(*host) == host, "a host has one spelling");
  const auto joined = split_port(join_port(*host, 443));
  expect(joined && joined->port == 443 && parse_host(joined->host) == host, "a host reads back beside its port");
  if (const auto address = Address::parse(*host)) {
    expect(!host_matches("*", *host), "no wildcard grants an address");
    expect(!address->is_public() || !(host->starts_with("127.") || host->starts_with("::")),
           "the loopback is not public");
    return;
  }
  in_addr number{};
  expect(::inet_aton(host->c_str(), &number) == 0, "the C library does not take a name for an address");
  expect(host->find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos, "a name is plain");
  expect(!host_matches(cat("*.", *host), *host) && !host_matches(cat("*.", *host), cat("a.x", *host)),
         "a wildcard begins at a dot");
}
