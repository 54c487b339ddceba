#include "guest/microvm/tunnel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "base/units.hpp"

namespace remand {
namespace {

constexpr std::uint64_t window_bytes = 256 * kibibyte;
// More than the words of any command, which go at once.
constexpr std::uint64_t most_outgoing_bytes = 32 * mebibyte;

bool would_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Tunnel::Tunnel(Fd line, std::function<void(const Frame&)> on_frame)
    : line_(std::move(line)), on_frame_(std::move(on_frame)), buffer_(largest_frame) {
  ::fcntl(line_.number(), F_SETFL, O_NONBLOCK);
}

void Tunnel::open(ChannelId id, Fd fd, Options options) {
  const int number = fd.number();
  if (!options.has_packets) ::fcntl(number, F_SETFL, ::fcntl(number, F_GETFL) | O_NONBLOCK);
  if (!channels_.try_emplace(id, Channel{std::move(fd), std::move(options)}).second)
    fail(code::system, "the microVM opened a channel twice");
}

Tunnel::Channel* Tunnel::find(ChannelId id) {
  const auto found = channels_.find(id);
  return found != channels_.end() ? &found->second : nullptr;
}

bool Tunnel::is_open(ChannelId id) const { return channels_.contains(id) && channels_.at(id).options.reads; }

void Tunnel::send(FrameKind kind, ChannelId id, std::string_view bytes) {
  if (outgoing_.size() > most_outgoing_bytes) fail(code::system, "the microVM does not read its answers");
  append(outgoing_, raw_bytes(FrameHeader{id, static_cast<std::uint32_t>(bytes.size()), kind}), bytes);
}

void Tunnel::send_data(ChannelId id, std::string_view bytes) {
  if (!is_open(id)) return;
  find(id)->sent += bytes.size();
  send(FrameKind::data, id, bytes);
}

void Tunnel::drain(ChannelId id) {
  for (Channel* channel = find(id); is_open(id) && is_readable(channel->fd);) read_channel(id, *channel);
}

std::uint64_t Tunnel::mark(ChannelId id) const {
  const auto found = channels_.find(id);
  if (found == channels_.end()) return 0;
  int unread = 0;
  ::ioctl(found->second.fd.number(), FIONREAD, &unread);
  return found->second.sent + unread;
}

bool Tunnel::has_delivered(ChannelId id, std::uint64_t mark) const {
  const auto found = channels_.find(id);
  if (found == channels_.end()) return true;
  const Channel& channel = found->second;
  return channel.delivered >= (channel.options.reads ? mark : channel.sent);
}

bool Tunnel::may_read(const Channel& channel) const {
  return channel.options.reads && !channel.options.awaits_peer && channel.lent == 0 &&
         left_of(channel.sent, channel.delivered) < window_bytes && outgoing_.size() < window_bytes;
}

ssize_t Tunnel::lend_page(Channel& channel) {
  const Pipe copy = make_pipe();
  const ssize_t lent = ::tee(channel.fd.number(), copy.write_end.number(), PIPE_BUF, SPLICE_F_NONBLOCK);
  if (lent <= 0) return lent;
  channel.lent = lent;
  channel.options.lends_first_page = false;
  return ::read(copy.read_end.number(), buffer_.data(), lent);
}

void Tunnel::take_lent(Channel& channel, std::uint64_t bytes) {
  if (!channel.options.reads || channel.lent == 0 || !is_readable(channel.fd)) return;
  const ssize_t took = ::read(channel.fd.number(), buffer_.data(), std::min<std::uint64_t>(bytes, channel.lent));
  channel.lent -= std::max<ssize_t>(took, 0);
}

void Tunnel::settle_loan(ChannelId id) {
  Channel* channel = find(id);
  int unread = 0;
  if (channel == nullptr || channel->lent == 0 || ::ioctl(channel->fd.number(), FIONREAD, &unread) != 0) return;
  const std::uint64_t taken = left_of(channel->lent, unread);
  if (taken != 0) send(FrameKind::credit, id, raw_bytes(taken));
  channel->lent -= taken;
  if (channel->lent == 0) ::fcntl(channel->fd.number(), F_SETPIPE_SZ, 64 * kibibyte);
}

void Tunnel::read_channel(ChannelId id, Channel& channel) {
  const int number = channel.fd.number();
  const Options& options = channel.options;
  if (options.on_message && ::recv(number, nullptr, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) == sizeof(Message)) {
    Message message;
    Attachments attached;
    if (receive_message(channel.fd, message, attached)) options.on_message(message, attached);
    return;
  }
  const ssize_t got = options.has_packets        ? ::recv(number, buffer_.data(), buffer_.size(), MSG_DONTWAIT)
                      : options.lends_first_page ? lend_page(channel)
                                                 : ::read(number, buffer_.data(), 64 * kibibyte);
  if (got > 0) return send_data(id, {buffer_.data(), static_cast<std::size_t>(got)});
  const bool is_reset = got < 0 ? errno == ECONNRESET : channel.write_met_reset;
  // On a packet socket, that error comes ahead of the peer's last words.
  if ((got < 0 && would_wait()) || (is_reset && options.has_packets)) return;
  channel.options.reads = false;
  if (is_reset) channel.options.writes = false;
  send(is_reset ? FrameKind::reset : FrameKind::end, id);
}

void Tunnel::stop_writing(ChannelId id, Channel& channel) {
  channel.options.writes = false;
  channel.pending.clear();
  channel.pending_bytes = 0;
  send(FrameKind::closed, id);
}

void Tunnel::write_channel(ChannelId id, Channel& channel) {
  const int number = channel.fd.number();
  std::uint64_t written = 0;
  if (channel.options.writes) settle_loan(id);
  const bool borrows = !channel.pending.empty() && std::exchange(channel.options.lends_first_page, false);
  // With one slot, the pipe is writable only when it is empty.
  if (borrows) ::fcntl(number, F_SETPIPE_SZ, 1);
  while (channel.options.writes && !channel.pending.empty()) {
    std::string& bytes = channel.pending.front();
    const ssize_t took = channel.options.has_packets ? ::send(number, bytes.data(), bytes.size(), MSG_DONTWAIT)
                                                     : ::write(number, bytes.data(), bytes.size());
    if (took < 0 && would_wait()) break;
    channel.write_met_reset = took < 0 && errno == ECONNRESET && !channel.options.has_packets;
    if (took <= 0) return stop_writing(id, channel);
    written += took;
    channel.pending_bytes -= took;
    if (bytes.erase(0, took).empty()) channel.pending.pop_front();
  }
  if (borrows) channel.lent = std::exchange(written, 0);
  if (written != 0) send(FrameKind::credit, id, raw_bytes(written));
  if (!channel.options.writes || !channel.ends_after_pending || !channel.pending.empty()) return;
  channel.options.writes = false;
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  channel.is_reset ? ::setsockopt(number, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once)
                   : ::shutdown(number, SHUT_WR);
}

void Tunnel::handle(const Frame& frame) {
  if (frame.kind > FrameKind::reset) return on_frame_(frame);
  // What was on its way when the channel closed.
  Channel* channel = find(frame.channel);
  if (channel == nullptr) return;
  channel->options.awaits_peer = false;
  if (frame.kind == FrameKind::credit) {
    channel->delivered += frame.as<std::uint64_t>();
    take_lent(*channel, frame.as<std::uint64_t>());
  }
  if (frame.kind == FrameKind::closed || frame.kind == FrameKind::reset) {
    channel->options.reads = false;
    channel->delivered = channel->sent;
  }
  if (frame.kind == FrameKind::end || frame.kind == FrameKind::reset) channel->ends_after_pending = true;
  if (frame.kind == FrameKind::reset) channel->is_reset = true;
  if (frame.kind == FrameKind::data && channel->options.writes && !frame.bytes.empty()) {
    channel->pending_bytes += frame.bytes.size();
    if (channel->pending_bytes > window_bytes + 2 * largest_frame)
      fail(code::system, "the microVM sent more than its window");
    if (channel->pending.empty() || channel->options.has_packets) channel->pending.emplace_back();
    channel->pending.back() += frame.bytes;
  }
  // At once, so that what was sent in some order on two channels arrives in that order.
  write_channel(frame.channel, *channel);
}

void Tunnel::read_line() {
  const ssize_t got = ::read(line_.number(), buffer_.data(), buffer_.size());
  if (got < 0 && would_wait()) return;
  if (got <= 0) fail(code::system, "the microVM has stopped");
  incoming_.append(buffer_.data(), got);
  std::string_view rest = incoming_;
  for (FrameHeader header; rest.size() >= sizeof header; rest.remove_prefix(sizeof header + header.size)) {
    std::memcpy(&header, rest.data(), sizeof header);
    if (header.size > largest_frame) fail(code::system, "the microVM sent a frame that is too long");
    if (rest.size() < sizeof header + header.size) break;
    handle({header.kind, header.channel, rest.substr(sizeof header, header.size)});
  }
  incoming_.erase(0, incoming_.size() - rest.size());
}

void Tunnel::write_line() {
  std::string_view rest = outgoing_;
  for (ssize_t took = 0; !rest.empty() && (took = ::write(line_.number(), rest.data(), rest.size())) > 0;)
    rest.remove_prefix(took);
  outgoing_.erase(0, outgoing_.size() - rest.size());
}

void Tunnel::wait(const std::vector<Source>& sources, int timeout_ms) {
  write_line();
  std::erase_if(channels_, [](const auto& entry) {
    const Channel& channel = entry.second;
    return !channel.options.reads && !channel.options.writes && channel.delivered >= channel.sent;
  });
  std::vector<pollfd> watched;
  watched.reserve(sources.size() + channels_.size() + 1);
  for (const Source& source : sources) watched.push_back({source.fd.number(), POLLIN, 0});
  std::vector<ChannelId> ids;
  for (const auto& [id, channel] : channels_) {
    const bool has_pending = channel.options.writes && (!channel.pending.empty() || channel.lent != 0);
    const auto events = static_cast<short>((may_read(channel) ? POLLIN : 0) | (has_pending ? POLLOUT : 0));
    // With no events, poll still tells that the reader has gone. It would tell so again and again while data waits.
    if (events == 0 && (channel.options.reads || !channel.options.writes)) continue;
    ids.push_back(id);
    watched.push_back({channel.fd.number(), events, 0});
  }
  watched.push_back({line_.number(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
  if (::poll(watched.data(), watched.size(), timeout_ms) <= 0) return;

  for (std::size_t at = 0; at < sources.size(); ++at) {
    if (watched[at].revents != 0) sources[at].on_readable();
  }
  for (std::size_t at = 0; at < ids.size(); ++at) {
    const short events = watched[sources.size() + at].revents;
    if (events == 0) continue;
    Channel& channel = channels_.at(ids[at]);
    const bool was_reading = channel.options.reads;
    if ((events & ~POLLOUT) != 0 && may_read(channel)) read_channel(ids[at], channel);
    write_channel(ids[at], channel);
    if ((events & (POLLHUP | POLLERR)) != 0 && !was_reading && channel.options.writes) stop_writing(ids[at], channel);
  }
  if ((watched.back().revents & ~POLLOUT) != 0) read_line();
}

}  // namespace remand
