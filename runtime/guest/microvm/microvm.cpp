#include "guest/microvm/microvm.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <utility>

#include "base/error.hpp"
#include "base/path.hpp"
#include "base/system/spawning.hpp"
#include "base/units.hpp"
#include "guest/guest.hpp"
#include "guest/launching.hpp"
#include "jail/filter.hpp"
#include "jail/root.hpp"

namespace remand {
namespace {

// What QEMU and virtiofsd load. The sandbox's own root may be an image that has none of it.
constexpr std::array system_paths{"/lib",
                                  "/lib64",
                                  "/usr/lib",
                                  "/usr/lib64",
                                  "/usr/local/lib",
                                  "/usr/share/qemu",
                                  "/usr/share/seabios",
                                  "/usr/local/share/qemu",
                                  "/etc/ld.so.cache"};
constexpr const char* relay_path = "/remand-guest";

std::uint64_t measure_counter_khz() {
#ifdef __x86_64__
  using Clock = std::chrono::steady_clock;
  // A pair of readings counts only if this thread was not interrupted between them.
  const auto read_both = [] {
    for (std::chrono::nanoseconds bound(1000);; ++bound) {
      const auto time = Clock::now();
      const std::uint64_t ticks = __builtin_ia32_rdtsc();
      if (Clock::now() - time < bound) return std::pair(time, ticks);
    }
  };
  const auto [start, first] = read_both();
  ::usleep(5000);
  const auto [end, last] = read_both();
  return (last - first) * 1'000'000 / std::chrono::nanoseconds(end - start).count();
#else
  return 0;
#endif
}

// The descriptors become 0, 1, 2 and so on, and no other outlasts the exec.
[[noreturn]] void exec_with(const std::string& program, Strings arguments, const std::vector<FdView>& descriptors) {
  const int count = static_cast<int>(descriptors.size());
  std::vector<Fd> copies;
  copies.reserve(count);
  for (const FdView descriptor : descriptors) copies.emplace_back(::fcntl(descriptor.number(), F_DUPFD_CLOEXEC, count));
  for (int number = 0; number < count; ++number)
    must(::dup2(copies[number].number(), number) == number, "hand a program its descriptors");
  must(::close_range(count, ~0U, CLOSE_RANGE_CLOEXEC) == 0, "close descriptors");
  arguments.insert(arguments.begin(), program);
  std::array<char*, 1> no_variables{};
  ::execve(program.c_str(), pointers_to(arguments).data(), no_variables.data());
  fail_errno("cannot execute ", printable(program));
}

// The id is not root's, so an exec would drop them all. virtiofsd does that itself, once it has made its sandbox.
void keep_capabilities_over_exec() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  must(::syscall(SYS_capget, &header, sets.data()) == 0, "read capabilities");
  for (auto& set : sets) set.inheritable = set.permitted;
  must(::syscall(SYS_capset, &header, sets.data()) == 0, "keep capabilities");
  for (const int capability : {CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_SETPCAP})
    must(::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0, "keep a capability");
}

// A listener, and a client that waits to be accepted by it. The kernel picks an abstract name.
std::pair<Fd, Fd> make_file_server_sockets() {
  Fd listener(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Fd client(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name{.sun_family = AF_UNIX};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  must(::bind(listener.number(), address, sizeof name.sun_family) == 0 && ::listen(listener.number(), 1) == 0 &&
           ::getsockname(listener.number(), address, &size) == 0 && ::connect(client.number(), address, size) == 0,
       "connect QEMU to its file server");
  return {std::move(listener), std::move(client)};
}

class Microvm : public GuestKernel {
 public:
  Microvm(MachineParts parts, const MachineShape& shape, MachineFilters filters)
      : parts_(std::move(parts)), shape_(shape), filters_(std::move(filters)) {
    boots_end_ = make_packet_pair(greeting_);
    relays_execs_ = make_packet_pair(execs_);
  }

  std::vector<int> descriptors() const override { return {boots_end_.number(), relays_execs_.number()}; }

  void gather() override {
    const auto show = [&](const std::string& source, const std::string& place) {
      shown_.emplace_back(place, clone_read_only(real_path(source).value_or(source).c_str()));
      must(static_cast<bool>(shown_.back().second), cat("open ", printable(source)));
    };
    for (const char* path : system_paths) {
      if (::access(path, F_OK) == 0) show(path, path);
    }
    show(parts_.qemu, parts_.qemu);
    show(parts_.file_server, parts_.file_server);
    show(parts_.init, relay_path);
    if (shape_.accelerator == Accelerator::kvm) {
      shown_.emplace_back(kvm_device, clone_tree(FdView(AT_FDCWD), kvm_device));
      must(static_cast<bool>(shown_.back().second), cat("open ", kvm_device));
    }
    // Root's stand-in may not be able to read it, so it is copied.
    kernel_ = Fd(::open(parts_.kernel.path.c_str(), O_RDONLY | O_CLOEXEC));
    must(static_cast<bool>(kernel_), cat("open ", printable(parts_.kernel.path)));
    has_parts_ = true;
  }

  void boot(const GuestWires& wires) override {
    must(has_parts_, "start a microVM without its parts");
    enter_own_namespaces(machine_workload_id);
    const SandboxTrees trees;
    enter_root_of_machine();
    must(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "drop privileges");
    const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const auto [files_listener, files] = make_file_server_sockets();
    std::array<int, 2> line{};
    must(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, line.data()) == 0, "make the machine's serial port");

    if (is_new_child()) {
      // Only the file server sees the sandbox's files.
      must(::unshare(CLONE_NEWNS) == 0, "make a mount namespace for virtiofsd");
      trees.attach();
      keep_capabilities_over_exec();
      const Fd listener(install_listening_filter(filters_.file_server));
      must(listener && send_message(boots_end_, {.kind = Message::Kind::listening}, {listener}),
           "confine virtiofsd with a seccomp filter");
      // It holds a descriptor for each file that the guest uses.
      raise_descriptor_limit();
      exec_with(parts_.file_server, file_server_arguments(), {null, null, wires.log, files_listener});
    }
    if (is_new_child()) {
      if (shape_.accelerator == Accelerator::emulation) shape_.counter_khz = measure_counter_khz();
      must(::unshare(CLONE_NEWNET) == 0 && install_filter(filters_.others), "confine QEMU");
      exec_with(parts_.qemu, qemu_arguments(shape_), {null, wires.log, wires.log, files, FdView(line[0])});
    }
    must(install_filter(filters_.others), "confine the microVM's relay");
    exec_with(relay_path, {relay_role}, {wires.commands, wires.questions, wires.log, FdView(line[1]), relays_execs_});
  }

  void greet(FdView commands) override {
    std::string().swap(parts_.initramfs);
    boots_end_.close();
    relays_execs_.close();
    Message message;
    Attachments attached;
    if (speaks_first(greeting_, commands) && receive_message(greeting_, message, attached))
      listener_ = std::move(attached[0]);
  }

  Fd take_listener() override { return std::move(listener_); }
  FdView execs() const override { return execs_; }

  std::vector<GuestExec> read_execs() override {
    // More than the socket holds, so all that came before the call is read. A flood cannot hold the supervisor.
    constexpr int most_packets = 1024;
    packet_.resize(largest_exec_packet);
    std::vector<GuestExec> found;
    for (int count = 0; execs_ && count < most_packets; ++count) {
      const ssize_t got = ::recv(execs_.number(), packet_.data(), packet_.size(), MSG_DONTWAIT);
      if (got < 0 && errno == EAGAIN) break;
      if (got <= 0) {
        execs_.close();
      } else if (auto exec = decode_exec({packet_.data(), static_cast<std::size_t>(got)})) {
        found.push_back(std::move(*exec));
      }
    }
    return found;
  }

  bool keeps_mapped_writes() const override { return true; }
  std::uint64_t spare_memory_bytes() const override { return shape_.spare_bytes; }

 private:
  static bool is_new_child() {
    const pid_t child = ::fork();
    must(child >= 0, "start a process");
    return child == 0;
  }

  void enter_root_of_machine() {
    for (const char* device : {"/dev/null", "/dev/urandom"})
      shown_.emplace_back(device, clone_tree(FdView(AT_FDCWD), device));
    const off_t kernel_bytes = ::lseek(kernel_.number(), 0, SEEK_END);
    const Dir root = make_kernels_root(kernel_bytes + parts_.initramfs.size() + mebibyte);
    root.make_child("guest");
    root.make_child("proc");
    for (const auto& [place, tree] : shown_) {
      const std::string path = cat('.', place);
      Status status{};
      must(::fstat(tree.number(), &status) == 0, cat("examine ", place));
      // A program may lie in a folder that is shown already.
      if (::access(path.c_str(), F_OK) == 0) continue;
      const Dir folder = Dir::create(S_ISDIR(status.st_mode) ? path : std::string(parent_of(path)), 0755);
      if (!S_ISDIR(status.st_mode)) folder.write_new(name_of(path), "");
      attach_at(tree, path);
    }
    root.write_new(name_of(machine_initramfs_path), parts_.initramfs);
    const Fd copy = root.open_file(name_of(machine_kernel_path), O_WRONLY | O_CREAT, 0600);
    off_t start = 0;
    must(::sendfile(copy.number(), kernel_.number(), &start, kernel_bytes) == kernel_bytes, "copy the kernel");
    enter_kernels_root();
  }

  MachineParts parts_;
  MachineShape shape_;
  MachineFilters filters_;
  Fd greeting_;
  Fd boots_end_;
  Fd relays_execs_;
  // Only in init: mounts, each with its place.
  std::vector<std::pair<std::string, Fd>> shown_;
  Fd kernel_;
  bool has_parts_ = false;
  // Only in the supervisor.
  Fd listener_;
  Fd execs_;
  std::vector<char> packet_;
};

}  // namespace

std::unique_ptr<GuestKernel> make_microvm(MachineParts parts, const MachineShape& shape, MachineFilters filters) {
  return std::make_unique<Microvm>(std::move(parts), shape, std::move(filters));
}

}  // namespace remand
