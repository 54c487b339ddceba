#include "gateway/loop.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "gateway/trouble.hpp"

namespace remand {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::basic_descriptor<asio::io_context::executor_type>;
using SteadyTimer = asio::basic_waitable_timer<std::chrono::steady_clock, asio::wait_traits<std::chrono::steady_clock>,
                                               asio::io_context::executor_type>;
using ErrorCode = boost::system::error_code;

asio::io_context& loop() {
  static asio::io_context context(1);
  return context;
}

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {
      post([failure = std::current_exception()] { std::rethrow_exception(failure); });
    }
  };
};

Detached detach(Task<> task) { co_await task; }

Task<> wake_when_readable(Socket& watched, Socket& other) {
  co_await watched.readable();
  other.wake();
}

}  // namespace

void run_loop() {
  const auto keep_running = asio::make_work_guard(loop());
  loop().run();
}

void post(std::function<void()> work) { asio::post(loop(), std::move(work)); }

void spawn(Task<> task) { detach(std::move(task)); }

Suspend take_turns() {
  return Suspend([](std::coroutine_handle<> waiter) { post(waiter); });
}

Task<> sleep_for(std::uint64_t milliseconds) {
  std::optional<Timer> timer;
  Suspend expiry([&](std::coroutine_handle<> waiter) { timer.emplace(milliseconds, waiter); });
  co_await expiry;
}

struct Timer::State {
  SteadyTimer timer{loop()};
};

// A handler that is already queued cannot be cancelled, so each checks that its owner still lives.
Timer::Timer(std::uint64_t milliseconds, std::function<void()> on_expiry) : state_(std::make_shared<State>()) {
  state_->timer.expires_after(std::chrono::milliseconds(milliseconds));
  state_->timer.async_wait([owner = std::weak_ptr(state_), on_expiry = std::move(on_expiry)](const ErrorCode&) {
    if (!owner.expired()) on_expiry();
  });
}

Timer::~Timer() = default;

struct Socket::State : std::enable_shared_from_this<State> {
  explicit State(Fd fd) : descriptor(loop(), fd.release()) {}

  Task<> wait(Descriptor::wait_type event) {
    Suspend readiness([&](std::coroutine_handle<> waiter) {
      descriptor.async_wait(event, [waiter](const ErrorCode&) { waiter.resume(); });
    });
    if (!is_aborted) co_await readiness;
    if (is_aborted) throw Broken();
  }

  void watch_for_reset() {
    descriptor.async_wait(Descriptor::wait_error, [owner = weak_from_this()](const ErrorCode& error) {
      const auto state = owner.lock();
      if (!state) return;
      if (error == asio::error::operation_aborted) return state->watch_for_reset();
      // An orderly close in both directions ends this wait too.
      pollfd watched{state->descriptor.native_handle(), 0, 0};
      if (::poll(&watched, 1, 0) > 0 && (watched.revents & POLLERR) != 0) state->on_reset();
    });
  }

  asio::posix::basic_stream_descriptor<asio::io_context::executor_type> descriptor;
  bool is_aborted = false;
  std::function<void()> on_reset;
};

Socket::Socket(Fd fd) : state_(std::make_shared<State>(std::move(fd))) {}

Socket::~Socket() = default;

int Socket::number() const { return state_->descriptor.native_handle(); }

Task<> Socket::readable() { return state_->wait(Descriptor::wait_read); }

Task<> Socket::writable() { return state_->wait(Descriptor::wait_write); }

Task<bool> Socket::readable_within(std::uint64_t milliseconds) {
  if (is_readable(fd())) co_return true;
  const Timer timer(milliseconds, [this] { wake(); });
  co_await readable();
  co_return is_readable(fd());
}

void Socket::wake() { state_->descriptor.cancel(); }

void Socket::abort() {
  state_->is_aborted = true;
  wake();
}

void Socket::revive() { state_->is_aborted = false; }

void Socket::throw_if_aborted() const {
  if (state_->is_aborted) throw Broken();
}

void Socket::on_reset(std::function<void()> callback) {
  state_->on_reset = std::move(callback);
  state_->watch_for_reset();
}

void Socket::reset_on_close() const {
  const linger at_once{1, 0};
  ::setsockopt(number(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

Fd Socket::release() { return Fd(state_->descriptor.release()); }

Task<> either_readable(Socket& first, Socket& second) {
  return both(wake_when_readable(first, second), wake_when_readable(second, first), [&] {
    first.abort();
    second.abort();
  });
}

}  // namespace remand
