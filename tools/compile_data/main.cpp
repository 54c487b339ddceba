// Run by the build: turns the JSON files that every start needs into two source files.
#include <seccomp.h>

#include <cstdio>
#include <fstream>
#include <stdexcept>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/formats/form.hpp"
#include "base/formats/packed.hpp"
#include "host/knowledge_fields.hpp"
#include "syscalls/compile.hpp"

namespace remand {
namespace {

std::string profiles_source() {
  std::string out =
      "#include \"base/error.hpp\"\n#include \"syscalls/shipped.hpp\"\n"
      "remand::SyscallProfile remand::shipped_profile(std::string_view name) {\n";
  for (const auto& name : embedded_names("policies/syscalls")) {
    const SyscallProfile profile = compile_shipped_profile(name);
    append(out, "if (name == \"", name, "\") {\nstatic constexpr sock_filter code[] = {\n");
    for (const auto& step : profile.program)
      append(out, '{', step.code, ',', step.jt, ',', step.jf, ',', step.k, "U},\n");
    append(out, "};\nreturn {{std::begin(code), std::end(code)}, ", profile.nested ? "true" : "false", "};\n}\n");
  }
  return out + "fail(code::invalid_manifest, \"no system call profile is called \", name);\n}\n";
}

Json policy_file(std::string_view name) {
  return Json::parse(embedded_json("policies", name).value(), cat("policies/", name, ".json"), code::damaged);
}

std::string function_returning(std::string_view name, std::string_view bytes) {
  std::string out = cat("std::string_view remand::", name, "() {\nreturn {\"");
  for (const char byte : bytes) append(out, "\\x", to_hex({&byte, 1}));
  return cat(out, "\", ", bytes.size(), "};\n}\n");
}

std::string knowledge_source() {
  return cat("#include \"host/knowledge_fields.hpp\"\n",
             function_returning("packed_host_knowledge", Packing::pack(policy_file("host").as<HostKnowledge>())),
             function_returning("packed_credential_lists",
                                Packing::pack(policy_file("credentials").as<std::map<std::string, Strings>>())));
}

// Not through a Dir, because the emulator of a cross build has no openat2.
void write_source(const char* path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) fail_errno("cannot write ", path);
}

}  // namespace
}  // namespace remand

int main(int argc, char** argv) try {
  using namespace remand;
  if (argc != 3) throw std::invalid_argument("usage: compile_data PROFILES KNOWLEDGE");
  // libseccomp would ask this kernel whether a filter can kill a process. In a cross build an emulator answers no.
  seccomp_api_set(3);
  write_source(argv[1], profiles_source());
  write_source(argv[2], knowledge_source());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
