// No test here touches the network: the resolver and the dialler are both injected.
#include "gateway/dial.hpp"

#include "catch.hpp"
#include "gateway/trouble.hpp"
#include "manifest/network_keys.hpp"

using namespace remand;

namespace {

template <class Value>
Value result_of(Task<Value> task) {
  REQUIRE(task.await_ready());
  return task.await_resume();
}

struct World {
  explicit World(std::string_view egress, Strings given_answers) : answers(std::move(given_answers)) {
    const Json json = Json::parse(cat(R"({"egress": [)", egress, "]}"), "test", code::invalid_manifest);
    read_network(Field(json, "test"), {}, grants);
  }

  Task<std::vector<Address>> resolve(std::string name) {
    asked.push_back(name);
    if (answers.empty()) throw Failure("unknown");
    std::vector<Address> found;
    for (const auto& answer : answers) found.push_back(*Address::parse(answer));
    co_return found;
  }

  Task<Fd> connect(Endpoint endpoint, std::uint64_t) {
    dialled.push_back(endpoint.text());
    if (dialled.size() <= failures) throw Failure("refused");
    co_return Fd();
  }

  // The grant that the refusal names, or nothing when a connection was made.
  std::string dial(const std::string& host, const Proxies& proxies = {}) {
    const Outside outside{std::bind_front(&World::resolve, this), std::bind_front(&World::connect, this)};
    const Route route(std::make_shared<NetworkGrants>(grants), host, 443);
    try {
      result_of(
          connect_to_any(outside, result_of(find_endpoints(outside, route, choose_proxy(proxies, route, false)))));
    } catch (const Refusal& refusal) {
      return refusal.denial.grant["egress"].items().at(0).dump();
    }
    return "";
  }

  NetworkGrants grants;
  Strings answers;
  std::size_t failures = 0;
  Strings asked;
  Strings dialled;
};

}  // namespace

TEST_CASE("the grant that admits an address keeps the host's request rules") {
  World world(R"({"host": "*.corp.test", "methods": ["GET"], "paths": ["/a/**"]})", {"10.2.3.4"});
  CHECK(contains(world.dial("api.corp.test"), R"("methods":["GET"],"paths":["/a/**"])"));
}

TEST_CASE("a name that resolves to an address that is not public is refused, unless that is admitted") {
  for (const std::string address :
       {"127.0.0.1", "0.0.0.0", "10.2.3.4", "172.31.255.255", "192.168.0.1", "169.254.169.254", "100.100.100.200",
        "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00:ec2::254", "ff02::1", "::ffff:127.0.0.1",
        "::ffff:11.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1"}) {
    INFO(address);
    World refusing(R"("*")", {address});
    const std::string grant = refusing.dial("api.test");
    CHECK(contains(grant, cat("\"addresses\":[\"", address, "\"]")));
    CHECK(refusing.dialled.empty());

    World admitting(cat(R"("*", )", grant), {address});
    CHECK(admitting.dial("api.test").empty());
    CHECK(admitting.dialled == Strings{join_port(address, 443)});
    CHECK(!admitting.dial("other.test").empty());
  }
}

TEST_CASE("the name is resolved once, and only what was checked is dialled") {
  World world(R"("api.test")", {"10.0.0.1", "2a00::1", "2a00::2", "172.32.0.1", "::1", "64:ff9b::b00:1"});
  world.failures = 3;
  CHECK(world.dial("api.test").empty());
  CHECK(world.asked == Strings{"api.test"});
  CHECK(world.dialled == Strings{"[2a00::1]:443", "172.32.0.1:443", "[2a00::2]:443", "[64:ff9b::b00:1]:443"});
}

TEST_CASE("a range admits what lies in it and nothing beside it") {
  World world(R"({"host": "db.test", "addresses": ["10.2.0.0/15"]})", {"10.4.0.0", "10.1.255.255", "10.3.255.255"});
  CHECK(world.dial("db.test").empty());
  CHECK(world.dialled == Strings{"10.3.255.255:443"});
}

TEST_CASE("a pinned name and an address are not resolved") {
  World world(R"({"host": "api.test", "connect": "127.0.0.1:8443"}, "10.0.0.1", "[fd00::1]")", {});
  for (const char* host : {"api.test", "10.0.0.1", "fd00::1"}) CHECK(world.dial(host).empty());
  CHECK(world.asked.empty());
  CHECK(world.dialled == Strings{"127.0.0.1:8443", "10.0.0.1:443", "[fd00::1]:443"});
}

TEST_CASE("a proxy gets what is not excepted, and no private name that the workload chose") {
  const Proxies proxies{Proxy{{"10.9.9.9", 3128}}, std::nullopt, "corp.test, other.test:80"};
  World unresolved(R"("*")", {});
  for (const char* host : {"api.test", "notcorp.test", "other.test"}) CHECK(unresolved.dial(host, proxies).empty());
  CHECK(unresolved.dialled == Strings(3, "10.9.9.9:3128"));

  World excepted(R"("*")", {"11.0.0.1"});
  CHECK(excepted.dial("a.corp.test", proxies).empty());
  CHECK(excepted.dialled == Strings{"11.0.0.1:443"});

  World intranet(R"("*")", {"10.0.0.1"});
  CHECK(!intranet.dial("intranet.test", proxies).empty());
  CHECK(intranet.dialled.empty());
}
