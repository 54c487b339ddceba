// What the gateway checks and changes in a request's head, and how it answers one itself. Pure.
#pragma once

#include "gateway/http.hpp"
#include "gateway/route.hpp"

namespace remand {

// Leaves the head as it is to be sent, but for its secrets. Throws a Refusal.
Request admit_request(HttpHead& head, const Route& route);

// A whole response, after which the connection is closed.
std::string own_response(unsigned status, std::string_view explanation, bool has_body);

}  // namespace remand
