// A packet as the resolver gets it, and as the watchers of refused connections do.
#include <netinet/in.h>

#include "base/text.hpp"
#include "fuzz.hpp"
#include "gateway/dns.hpp"
#include "gateway/refusals.hpp"

void remand::fuzz(std::string_view input) {
  for (const int protocol : {IPPROTO_TCP, IPPROTO_ICMP}) {
    for (const Address& sender : {loopback_v4, loopback_v6}) parse_refusal(input, sender, protocol);
  }
  const auto query = parse_dns_query(input);
  if (!query) return;
  expect(input.starts_with(query->asked), "the question is the start of the packet");
  expect(printable_line(query->name) == query->name, "the name is safe to show");
  const std::string reply = dns_reply(*query, DnsStatus::found, loopback_v4);
  expect(reply.size() <= 512, "the reply fits a plain datagram");
  expect(!parse_dns_query(reply), "a reply is never answered");

  const auto name = parse_host_name(query->name);
  if (!name) return;
  std::string labels;
  for (const auto label : split(*name, '.')) append(labels, static_cast<char>(label.size()), label);
  expect(lowercase(input.substr(12)).starts_with(labels + '\0'),
         "the name that is checked has the labels that were sent");
}
