#include "plan/network_plan.hpp"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <set>

namespace remand {
namespace {

constexpr int loopback_index = 1;
constexpr Port first_unprivileged_port = 1024;
// Below this lie the ports that a later grant is likely to name.
constexpr Port lowest_spare_port = 600;
constexpr Address last_own_address = Address::v4(0x7f7f'ffff);
constexpr Address first_own_address = Address::v4(0x7f00'0000);

std::string bytes_of(const auto& value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }
std::string bytes_of(const Address& address) { return {address.bytes.begin(), address.bytes.begin() + address.size()}; }

std::string attribute(int type, std::string_view payload) {
  const nlattr header{static_cast<std::uint16_t>(sizeof header + payload.size()), static_cast<std::uint16_t>(type)};
  std::string out = cat(bytes_of(header), payload);
  out.resize(NLA_ALIGN(out.size()));
  return out;
}

std::string nested(int type, std::string_view attributes) { return attribute(type | NLA_F_NESTED, attributes); }
std::string number(int type, std::uint32_t value) { return attribute(type, bytes_of(htonl(value))); }
std::string name(int type, std::string_view text) { return attribute(type, cat(text, '\0')); }

// Without NLM_F_ACK, the kernel answers only a message that it refuses.
std::string message(int type, int flags, std::string_view payload) {
  const nlmsghdr header{.nlmsg_len = static_cast<std::uint32_t>(sizeof header + payload.size()),
                        .nlmsg_type = static_cast<std::uint16_t>(type),
                        .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags)};
  return cat(bytes_of(header), payload);
}

std::string local_default_route(std::uint8_t family, std::string_view attributes) {
  const rtmsg route{.rtm_family = family,
                    .rtm_table = RT_TABLE_LOCAL,
                    .rtm_protocol = RTPROT_BOOT,
                    .rtm_scope = RT_SCOPE_HOST,
                    .rtm_type = RTN_LOCAL};
  return message(RTM_NEWROUTE, NLM_F_CREATE,
                 cat(bytes_of(route), attribute(RTA_OIF, bytes_of(loopback_index)), attributes));
}

std::string second_address() {
  const ifaddrmsg address{
      .ifa_family = AF_INET, .ifa_prefixlen = 8, .ifa_scope = RT_SCOPE_HOST, .ifa_index = loopback_index};
  return message(RTM_NEWADDR, NLM_F_CREATE, cat(bytes_of(address), attribute(IFA_LOCAL, bytes_of(sandbox_address))));
}

std::string create(int kind, std::uint8_t family, std::string_view attributes) {
  return message(NFNL_SUBSYS_NFTABLES << 8 | kind, NLM_F_CREATE, cat(bytes_of(nfgenmsg{family}), attributes));
}

std::string expression(std::string_view kind, std::string_view attributes) {
  return nested(NFTA_LIST_ELEM, name(NFTA_EXPR_NAME, kind) + nested(NFTA_EXPR_DATA, attributes));
}

std::string data(int type, std::string_view bytes) { return nested(type, attribute(NFTA_DATA_VALUE, bytes)); }

std::string load(int header, std::uint32_t offset, std::size_t length) {
  return expression("payload", cat(number(NFTA_PAYLOAD_DREG, NFT_REG_1), number(NFTA_PAYLOAD_BASE, header),
                                   number(NFTA_PAYLOAD_OFFSET, offset), number(NFTA_PAYLOAD_LEN, length)));
}

std::string equals(std::string_view bytes) {
  return expression("cmp",
                    cat(number(NFTA_CMP_SREG, NFT_REG_1), number(NFTA_CMP_OP, NFT_CMP_EQ), data(NFTA_CMP_DATA, bytes)));
}

// In nft's words: tcp dport FROM ip daddr != 127.0.0.0-127.127.255.255 dnat to :TO
std::string redirect(std::uint8_t family, Port from, Port to) {
  const bool is_v6 = family == NFPROTO_IPV6;
  const Address& first = is_v6 ? loopback_v6 : first_own_address;
  const Address& last = is_v6 ? loopback_v6 : last_own_address;
  return cat(
      expression("meta", number(NFTA_META_DREG, NFT_REG_1) + number(NFTA_META_KEY, NFT_META_L4PROTO)),
      equals(bytes_of(std::uint8_t{IPPROTO_TCP})), load(NFT_PAYLOAD_TRANSPORT_HEADER, 2, sizeof from),
      equals(bytes_of(htons(from))), load(NFT_PAYLOAD_NETWORK_HEADER, is_v6 ? 24 : 16, first.size()),
      expression("range", cat(number(NFTA_RANGE_SREG, NFT_REG_1), number(NFTA_RANGE_OP, NFT_RANGE_NEQ),
                              data(NFTA_RANGE_FROM_DATA, bytes_of(first)), data(NFTA_RANGE_TO_DATA, bytes_of(last)))),
      expression("immediate", number(NFTA_IMMEDIATE_DREG, NFT_REG_1) + data(NFTA_IMMEDIATE_DATA, bytes_of(htons(to)))),
      expression("nat", cat(number(NFTA_NAT_TYPE, NFT_NAT_DNAT), number(NFTA_NAT_FAMILY, family),
                            number(NFTA_NAT_REG_PROTO_MIN, NFT_REG_1))));
}

std::string redirect_table(std::uint8_t family, const std::map<Port, Port>& redirects) {
  const std::string hook = number(NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT) + number(NFTA_HOOK_PRIORITY, NF_IP_PRI_NAT_DST);
  std::string out = create(NFT_MSG_NEWTABLE, family, name(NFTA_TABLE_NAME, "remand"));
  out += create(NFT_MSG_NEWCHAIN, family,
                cat(name(NFTA_CHAIN_TABLE, "remand"), name(NFTA_CHAIN_NAME, "output"), name(NFTA_CHAIN_TYPE, "nat"),
                    nested(NFTA_CHAIN_HOOK, hook)));
  for (const auto& [from, to] : redirects) {
    out += create(NFT_MSG_NEWRULE, family,
                  cat(name(NFTA_RULE_TABLE, "remand"), name(NFTA_RULE_CHAIN, "output"),
                      nested(NFTA_RULE_EXPRESSIONS, redirect(family, from, to))));
  }
  return out;
}

std::map<Port, Port> choose_redirects(const NetworkGrants& grants) {
  std::set<Port> granted;
  std::set<Port> clashing;
  for (const auto& rule : grants.egress) {
    const auto address = Address::parse(rule.host);
    for (const Port port : rule.ports) {
      granted.insert(port);
      if (port >= first_unprivileged_port && (!address || is_redirected(*address))) clashing.insert(port);
    }
  }
  std::map<Port, Port> redirects;
  Port spare = first_unprivileged_port;
  for (const Port port : clashing) {
    while (granted.contains(--spare)) {
    }
    if (spare < lowest_spare_port) break;
    redirects[port] = spare;
  }
  return redirects;
}

}  // namespace

bool is_redirected(const Address& address) {
  return address.is_v6 ? address != loopback_v6 : address < first_own_address || address > last_own_address;
}

std::set<Door> doors_for(const NetworkGrants& grants) {
  std::set<Door> doors;
  for (const auto& rule : grants.egress) {
    const auto address = Address::parse(rule.host);
    if (!address) continue;
    for (const Port port : rule.ports) doors.insert({Door::Kind::address, {*address, port}, port});
  }
  // "localhost" is either address.
  for (const Address& address : {loopback_v4, loopback_v6}) {
    for (const auto& [inside, host] : grants.host_ports) doors.insert({Door::Kind::host_port, {address, inside}, host});
    for (const auto& [inside, host] : grants.published_ports)
      doors.insert({Door::Kind::published_port, {address, host}, inside});
  }
  return doors;
}

NetworkPlan plan_network(const NetworkGrants& grants) {
  NetworkPlan plan{
      .ipv4_routes = second_address() + local_default_route(AF_INET, attribute(RTA_PREFSRC, bytes_of(sandbox_address))),
      .ipv6_routes = local_default_route(AF_INET6, ""),
      .redirects = choose_redirects(grants)};
  if (plan.redirects.empty()) return plan;
  const std::string subsystem = bytes_of(nfgenmsg{.res_id = htons(NFNL_SUBSYS_NFTABLES)});
  const bool has_ipv6 = std::any_of(grants.egress.begin(), grants.egress.end(),
                                    [](const EgressRule& rule) { return contains(rule.host, ":"); });
  plan.redirect_rules =
      cat(message(NFNL_MSG_BATCH_BEGIN, 0, subsystem), redirect_table(NFPROTO_IPV4, plan.redirects),
          has_ipv6 ? redirect_table(NFPROTO_IPV6, plan.redirects) : "", message(NFNL_MSG_BATCH_END, 0, subsystem));
  return plan;
}

}  // namespace remand
