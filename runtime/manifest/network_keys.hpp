// The keys `egress`, `ports` and `secrets`: how each is read, removed and written.
#pragma once

#include "manifest/fragment.hpp"
#include "manifest/network.hpp"

namespace remand {

// Leaves the `ca` files unread.
void read_network(const Field& document, const PathBase& base, NetworkGrants& grants);
// Reads its `ca` file, if it has one.
void read_roots(EgressRule& rule);
void check_roots(const EgressRule& rule);
void remove_from_network(const Field& remove, NetworkGrants& grants);
// For what only the merged manifest shows, such as a secret that no file gave a source.
void check_network(const Manifest& manifest);
// An object with the three keys.
Json to_json(const NetworkGrants& grants);

}  // namespace remand
