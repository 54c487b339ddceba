// Hosts whose restrictions a test cannot switch on.
#include "doctor/diagnosis.hpp"

#include "catch.hpp"

using namespace remand;

TEST_CASE("Ubuntu's restriction names AppArmor and one command, wherever it strikes") {
  const HostSigns ubuntu{.executable = "/opt/my tools/remand", .apparmor_restricts_namespaces = true};
  for (const Need need : {Need::user_namespace, Need::id_map, Need::namespaces, Need::network, Need::mounts}) {
    const Diagnosis found = diagnose({need, EPERM}, ubuntu);
    CHECK(found.layer == "apparmor");
    CHECK(found.cause == "AppArmor gives working user namespaces only to programs that have a profile");
    CHECK(found.remedy.starts_with("Run: '/opt/my tools/remand' doctor --apparmor-profile | sudo"));
  }
}

TEST_CASE("in Docker each layer is named in turn, with the flags that are still needed") {
  HostSigns docker{.is_in_container = true,
                   .has_seccomp_filter = true,
                   .apparmor_profile = "docker-default",
                   .has_masked_proc = true};
  const Diagnosis first = diagnose({Need::user_namespace, EPERM}, docker);
  CHECK(first.layer == "seccomp");
  for (const char* flag : {"seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"})
    CHECK(contains(first.remedy, flag));

  docker.has_seccomp_filter = false;
  CHECK(diagnose({Need::mounts, EACCES}, docker).layer == "apparmor");
  docker.apparmor_profile.clear();
  const Diagnosis last = diagnose({Need::proc, EPERM}, docker);
  CHECK(last.layer == "masked-proc");
  CHECK(!contains(last.remedy, "seccomp"));
}

TEST_CASE("Debian's switch, a chroot and an old kernel are told apart") {
  CHECK(contains(diagnose({Need::user_namespace, EPERM}, {.forbids_unprivileged_clone = true}).remedy,
                 "kernel.unprivileged_userns_clone=1"));
  CHECK(diagnose({Need::user_namespace, EPERM}, {}).layer == "chroot");
  CHECK(diagnose({Need::system_calls, ENOSYS}, {}).layer == "kernel");
}

TEST_CASE("a folder's name cannot add to the AppArmor profile") {
  CHECK(contains(apparmor_profile_for("/a b/*"), "profile remand /a\\x20b/\\x2a/remand"));
}
