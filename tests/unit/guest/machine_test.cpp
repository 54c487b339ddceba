#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/units.hpp"
#include "catch.hpp"
#include "guest/microvm/command_lines.hpp"
#include "guest/microvm/parts.hpp"
#include "guest/wire.hpp"
#include "temporary_folder.hpp"

using namespace remand;

namespace {

Strings values_of(const Strings& arguments, std::string_view option) {
  Strings values;
  for (std::size_t at = 0; at + 1 < arguments.size(); ++at) {
    if (arguments[at] == option) values.push_back(arguments[at + 1]);
  }
  return values;
}

// The header of a bzImage, and a list of built-in modules that lacks virtiofs.
std::string install_kernel(const TemporaryFolder& root, const std::string& release, bool has_virtiofs = true) {
  std::string image(0x300, '\0');
  image.replace(0x202, 4, "HdrS").replace(0x20f, 1, "\x01") += release + " (builder) #1";
  const std::string modules = "lib/modules/" + release;
  root.write(modules + "/modules.builtin",
             "kernel/drivers/virtio/virtio.ko\nkernel/drivers/virtio/virtio_ring.ko\nkernel/fs/fuse/fuse.ko\n"
             "kernel/drivers/virtio/virtio_mmio.ko\nkernel/drivers/virtio/virtio_balloon.ko\n"
             "kernel/drivers/char/virtio_console.ko\n");
  if (has_virtiofs) root.write(modules + "/kernel/fs/fuse/virtiofs.ko.xz");
  return root.write("boot/vmlinuz-" + release, image);
}

}  // namespace

TEST_CASE("under KVM, QEMU has no other accelerator to fall back on, and the guest keeps its mitigations") {
  const Strings kvm = qemu_arguments(shape_machine(Accelerator::kvm, {.memory_bytes = gibibyte}, 8));
  CHECK(values_of(kvm, "-accel") == Strings{"kvm"});
  CHECK(values_of(kvm, "-cpu") == Strings{"host,vmx=off,svm=off"});
  CHECK(values_of(kvm, "-smp") == Strings{"8"});
  CHECK(!contains(join(kvm, " "), "tcg"));
  CHECK(!contains(join(kvm, " "), "mitigations"));

  const Strings emulated = qemu_arguments(shape_machine(Accelerator::emulation, {.memory_bytes = gibibyte}, 8));
  CHECK(values_of(emulated, "-accel").at(0).starts_with("tcg"));
  CHECK(values_of(emulated, "-smp") == Strings{"1"});
  for (const char* same : {"-machine", "-device", "-chardev", "-sandbox"})
    CHECK(values_of(kvm, same) == values_of(emulated, same));
}

TEST_CASE("the budgets size the machine, and only what lies beyond them goes uncounted") {
  const MachineShape shape = shape_machine(Accelerator::kvm, {.millicpus = 1500, .memory_bytes = gibibyte}, 8);
  CHECK(shape.cpus == 2);
  CHECK(shape.memory_bytes == gibibyte + shape.spare_bytes);
  CHECK((shape.spare_bytes > 128 * mebibyte && shape.spare_bytes < 256 * mebibyte));
}

TEST_CASE("each reason why KVM cannot be used is named") {
  const TemporaryFolder folder;
  const Caller user{.ids = {1000, 1000}, .host_ids = {1000, 1000}};
  CHECK(obstacle_to_kvm(user, folder / "kvm").starts_with("there is no "));
  const std::string device = folder.write("kvm");
  CHECK(obstacle_to_kvm(user, device).ends_with("is not KVM's device"));
  CHECK(contains(obstacle_to_kvm({.host_ids = {65533, 65533}}, device), "root's sandboxes"));
  ::chmod(device.c_str(), 0);
  // Root opens any file.
  CHECK(contains(obstacle_to_kvm(user, device), "Ask an administrator") == (::geteuid() != 0));
}

TEST_CASE("the newest installed kernel that can serve is found, with its modules") {
  const TemporaryFolder root;
  CHECK_THROWS_WITH(find_linux_image(root / ""), "there is none in /boot");
  install_kernel(root, "6.12.0-test", false);
  CHECK_THROWS(find_linux_image(root / ""));
  install_kernel(root, "6.9.0-test");
  const std::string wanted = install_kernel(root, "6.10.0-test");
  root.write("boot/vmlinuz-7.0-test", "not a kernel");
  const LinuxImage image = find_linux_image(root / "");
  CHECK(image.path == wanted);
  CHECK(image.modules == Strings{root / "lib/modules/6.10.0-test/kernel/fs/fuse/virtiofs.ko.xz"});
}

TEST_CASE("the initramfs is kept until one of its files changes") {
  const TemporaryFolder root;
  const LinuxImage image{.modules = {root.write("module.ko", "first")}};
  const std::string init = root.write("init", "program");
  const auto kept = [&] { return kept_initramfs(image, init, root / "state"); };
  const auto record = [&] {
    const Dir folder = Dir::open(root / "state/surveys");
    REQUIRE(folder.list().size() == 1);
    return to_nanoseconds(folder.status_of(folder.list()[0].name).value().st_ctim);
  };
  // A file that has only just been written could change again and keep its times.
  while (kept() == make_initramfs(image, init) && !Dir::try_open(root / "state/surveys")) ::usleep(10'000);
  const std::int64_t written_ns = record();
  ::usleep(20'000);
  CHECK(kept() == make_initramfs(image, init));
  CHECK(record() == written_ns);
  root.write("module.ko", "other");
  CHECK(contains(kept(), "other"));
}

TEST_CASE("an exec keeps its words, empty ones too, or says that it has lost some") {
  GuestExec exec{7, true, "/bin/echo", "/", {"echo", "", "\xff"}};
  const GuestExec same = decode_exec(encode_exec(exec)).value_or(GuestExec());
  CHECK((same.job_process == 7 && same.is_whole && same.path == exec.path && same.argv == exec.argv));
  exec.argv.emplace_back(largest_exec_packet, 'x');
  const GuestExec cut = decode_exec(encode_exec(exec)).value_or(GuestExec());
  CHECK((!cut.is_whole && cut.argv.size() == 3));
  CHECK(!decode_exec(std::string(3, '\0')));
}
