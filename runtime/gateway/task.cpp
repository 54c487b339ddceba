#include "gateway/task.hpp"

namespace remand {
namespace {

Task<> noting_failure(Task<> task, std::exception_ptr& first_failure, const std::function<void()>& interrupt) {
  try {
    co_await task;
  } catch (...) {
    if (!first_failure) first_failure = std::current_exception();
    interrupt();
  }
}

}  // namespace

Task<> both(Task<> first, Task<> second, std::function<void()> interrupt) {
  std::exception_ptr failure;
  Task<> one = noting_failure(std::move(first), failure, interrupt);
  Task<> other = noting_failure(std::move(second), failure, interrupt);
  one.start();
  other.start();
  co_await one;
  co_await other;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace remand
