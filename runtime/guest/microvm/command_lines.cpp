#include "guest/microvm/command_lines.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "guest/wire.hpp"

namespace remand {
namespace {

// For the code that the emulator has translated.
constexpr std::uint64_t translations_mebibytes = 64;

std::string kernel_arguments(const MachineShape& shape) {
  // Only a panic is printed. It ends in a triple fault, on which QEMU exits. The init's own failure is one.
  std::string line = "console=ttyS0 quiet loglevel=1 panic=-1 oops=panic reboot=t pci=off cryptomgr.notests";
  // There is no disk to ask the firmware about, and no device that needs 64 MiB of bounce buffers to be cleared.
  line += " edd=off swiotlb=noforce";
  if (shape.accelerator == Accelerator::emulation) {
    line += " mitigations=off init_on_alloc=0 noreplace-smp";
    // On a busy host an emulated guest fails to time its counter, and takes its timer for broken.
    append(line, " no_timer_check tsc=reliable tsc_early_khz=", shape.counter_khz);
  }
  return cat(line, " -- ", machine_role);
}

}  // namespace

MachineShape shape_machine(Accelerator accelerator, const Limits& limits, std::uint64_t host_cpus) {
  constexpr std::uint64_t most_cpus = 32;
  const bool is_emulated = accelerator == Accelerator::emulation;
  const std::uint64_t wanted_cpus = limits.millicpus ? (*limits.millicpus + 999) / 1000 : most_cpus;
  const std::uint64_t cpus =
      is_emulated ? 1 : std::clamp<std::uint64_t>(std::min(wanted_cpus, host_cpus), 1, most_cpus);
  // The guest's kernel needs some of its own, and the watchdog should see an overrun before that kernel kills.
  const std::uint64_t margin = (160 + 2 * cpus) * mebibyte + limits.memory_bytes / 32;
  const std::uint64_t memory_bytes = (limits.memory_bytes + margin) / (2 * mebibyte) * (2 * mebibyte);
  return {.accelerator = accelerator,
          .memory_bytes = memory_bytes,
          .cpus = cpus,
          .spare_bytes = memory_bytes - limits.memory_bytes + (is_emulated ? translations_mebibytes * mebibyte : 0)};
}

Strings qemu_arguments(const MachineShape& shape) {
  const bool is_emulated = shape.accelerator == Accelerator::emulation;
  const std::string size = cat(shape.memory_bytes / mebibyte, 'M');
  const std::vector<std::pair<std::string, std::string>> options{
      // Linux looks for the clock whether or not there is one, and waits two seconds for one that is missing.
      {"-machine", "microvm,memory-backend=memory,pcie=off,usb=off,rtc=on"},
      // One accelerator alone, since QEMU would go on to the next.
      {"-accel", is_emulated ? cat("tcg,tb-size=", translations_mebibytes) : "kvm"},
      // A guest gets no virtualisation of its own.
      {"-cpu", is_emulated ? "max,la57=off,svm=off" : "host,vmx=off,svm=off"},
      {"-smp", cat(shape.cpus)},
      {"-m", size},
      // The file server reads and writes the guest's memory.
      {"-object", cat("memory-backend-memfd,id=memory,share=on,size=", size)},
      {"-display", "none"},
      {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"},
      {"-global", "virtio-mmio.force-legacy=false"},
      // The console only carries the guest's last words to the log.
      {"-serial", "stdio"},
      {"-chardev", cat("socket,id=files,fd=", file_server_socket)},
      {"-device", cat("vhost-user-fs-device,chardev=files,tag=", machine_root_tag)},
      {"-chardev", cat("socket,id=line,fd=", qemu_line)},
      {"-device", "virtio-serial-device,max_ports=2"},
      {"-device", "virtserialport,chardev=line"},
      // Through it the guest gives back the memory that it has freed.
      {"-device", "virtio-balloon-device,free-page-reporting=on"},
      {"-kernel", machine_kernel_path},
      {"-initrd", machine_initramfs_path},
      {"-append", kernel_arguments(shape)}};
  Strings arguments{"-nodefaults", "-no-user-config", "-no-reboot"};
  for (const auto& [name, value] : options) arguments.insert(arguments.end(), {name, value});
  return arguments;
}

Strings file_server_arguments() {
  return {cat("--fd=", file_server_socket), "--rlimit-nofile=0", "-o", "source=/guest",
          // With no timeout the guest asks about a name each time, and so sees a rewind or an edit on the host at once.
          // It also forgets a file that is not in use, which the file server would otherwise hold open.
          "-o", "cache=auto,timeout=0",
          // Otherwise files of two mounts could have one device and inode number.
          "-o", "announce_submounts,xattr,log_level=err",
          // It then has exactly the rights of a workload on the host's kernel.
          "-o", "modcaps=-chown:-dac_override:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap"};
}

}  // namespace remand
