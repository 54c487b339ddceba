// Runs bash in a sandbox, on this program's own streams, and lets a test call the sandbox's Network.
//
//   network-driver MANIFEST CONTROL
//
// CONTROL is the number of a packet socket. Each packet is a call, {"call": NAME, ...}, and gets one reply.
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/system/process.hpp"
#include "host/caller.hpp"
#include "manifest/load.hpp"
#include "supervisor/workload.hpp"

namespace remand {
namespace {

std::optional<std::int64_t> number_in(const Json& json) {
  return json.is(Json::Kind::null) ? std::nullopt : std::optional(json.integer());
}

class Driver {
 public:
  explicit Driver(Network& network) : network_(network) {
    network.find_commands_with([this](pid_t process) {
      return commands_.contains(process) ? std::optional(commands_[process]) : std::nullopt;
    });
  }

  Json obey(const Json& call) {
    const std::string& name = call["call"].text();
    const auto command = number_in(call["command"]);
    if (name == "grant") {
      return network_.grant({.fragment = call["fragment"],
                             .origin = "the grant",
                             .base = {current_directory()},
                             .environment = call["environment"].texts(),
                             .implies_egress = call["implies_egress"].boolean(),
                             .for_ms = number_in(call["for_ms"]),
                             .command = command});
    }
    if (name == "variables") return network_.variables(command);
    if (name == "questions") return std::exchange(questions_, Json::array());
    if (name == "describe") return network_.describe();
    if (name == "end_command") {
      const DenialTally tally = network_.end_command(call["command"].integer());
      return Json(network_.describe(&tally)).set("notices", network_.notices(&tally));
    }
    act(name, call);
    return {};
  }

 private:
  void act(const std::string& name, const Json& call) {
    if (name == "begin_command") {
      commands_[static_cast<pid_t>(call["process"].integer())] = call["command"].integer();
      network_.begin_command(call["command"].integer());
    } else if (name == "end_grant") {
      network_.end_grant(call["grant"].integer(), "taken back");
    } else if (name == "drop") {
      network_.drop(call["reason"].text());
    } else if (name == "drop_at_first_denial") {
      network_.denials().observe([this](const Denial& denial) { network_.drop(cat("it tried ", denial.target)); });
    } else if (name == "oversee") {
      network_.authorise_with(
          [this, allows = call["allows"].boolean()](const NetworkQuestion& question) {
            questions_.push(Json::object({{"ticket", question.ticket},
                                          {"action", question.attempt.action()},
                                          {"command", network_.command_of(question)}})
                                .merge(Json(question.attempt)));
            if (allows) network_.answer(question.ticket);
          },
          call["watched"].texts());
    } else if (name == "answer") {
      const Json* denial = call.find("denial");
      network_.answer(call["ticket"].integer(),
                      denial != nullptr ? std::optional(Denial::from_json(*denial)) : std::nullopt);
    } else {
      fail(code::usage, "there is no call ", name);
    }
  }

  Network& network_;
  std::map<pid_t, CommandNumber> commands_;
  Json questions_ = Json::array();
};

// False once the test has hung up.
bool serve_call(Driver& driver, FdView control) {
  std::array<char, 65536> packet;
  const ssize_t size = ::recv(control.number(), packet.data(), packet.size(), 0);
  if (size <= 0) return false;
  Json reply = Json::object();
  try {
    reply.set("result", driver.obey(Json::parse(std::string_view(packet.data(), size), "the call", code::usage)));
  } catch (const Error& error) {
    reply.set("error", error.what());
  }
  return try_write_all(control, reply.dump());
}

void run_bash(Sandbox& sandbox, FdView control) {
  Driver driver(sandbox.network());
  Workload workload(sandbox);
  workload.spare().launch({.argv = {"bash"}}, {standard_input, standard_output, standard_error}, -1);
  for (bool goes_on = true; goes_on;) {
    Waits waits;
    bool is_called = false;
    waits.add(control, [&](short) { is_called = true; });
    workload.poll_once(std::move(waits));
    if (is_called) goes_on = serve_call(driver, control);
  }
}

void drive(const std::string& manifest_file, FdView control) {
  const Caller caller = find_caller();
  const Store store(find_state_directory(caller));
  Manifest manifest =
      load_manifest({.reference = manifest_file, .current_directory = current_directory(), .home = caller.home});
  manifest.network.can_grow = true;
  Sandbox sandbox(store, make_blueprint(std::move(manifest), caller, store), {.directory = current_directory()});
  run_bash(sandbox, control);
  sandbox.halt();
  sandbox.finish({.exit = {Outcome::stopped}, .accounts = sandbox.accounts()}, false);
}

}  // namespace
}  // namespace remand

int main(int argc, char** argv) {
  using namespace remand;
  try {
    if (argc != 3) fail(code::usage, "usage: network-driver MANIFEST CONTROL");
    drive(argv[1], FdView(static_cast<int>(parse_number(argv[2]).value_or(0))));
  } catch (const std::exception& error) {
    try_write_all(standard_error, cat(error.what(), '\n'));
    return 1;
  }
}
