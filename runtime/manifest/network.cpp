#include "manifest/network.hpp"

#include <algorithm>

namespace remand {

bool is_method_name(std::string_view text) {
  return text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == std::string_view::npos;
}

bool Secret::is_for(std::string_view host) const {
  return std::any_of(hosts.begin(), hosts.end(), [&](const auto& pattern) { return host_matches(pattern, host); });
}

bool NetworkGrants::inspects_requests() const {
  return can_grow ||
         std::any_of(egress.begin(), egress.end(), [](const auto& rule) { return rule.scope.is_narrowed(); }) ||
         std::any_of(secrets.begin(), secrets.end(), [](const auto& secret) { return secret.is_brokered(); });
}

bool NetworkGrants::adds_trust_roots() const {
  return inspects_requests() ||
         std::any_of(egress.begin(), egress.end(), [](const auto& rule) { return !rule.ca.empty(); });
}

bool NetworkGrants::reaches(std::string_view pattern) const {
  return std::any_of(egress.begin(), egress.end(), [&](const auto& rule) {
    return host_matches(rule.host, pattern) || host_matches(pattern, rule.host);
  });
}

}  // namespace remand
