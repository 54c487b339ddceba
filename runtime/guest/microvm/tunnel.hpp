// Many descriptors over one line. Each channel has a window of its own, so a reader that stalls holds up no other, and
// the other side cannot make this one keep more than a window for it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "guest/microvm/frames.hpp"

namespace remand {

class Tunnel {
 public:
  struct Options {
    bool reads = true;
    bool writes = true;
    bool has_packets = false;
    // It is not read until the other side has sent on it.
    bool awaits_peer = false;
    // For a command's input, on both sides. The pipe's first page is only lent, and is taken from it as far as the
    // command reads it. So a command that reads no input leaves it to the next, as on the host.
    bool lends_first_page = false;
    // Gets each packet that is a `Message`, which is then not sent.
    std::function<void(const Message&, Attachments&)> on_message;
  };
  struct Source {
    FdView fd;
    std::function<void()> on_readable;
  };

  // `on_frame` gets the frames that are not the tunnel's own.
  Tunnel(Fd line, std::function<void(const Frame&)> on_frame);

  void open(ChannelId id, Fd fd, Options options);
  bool is_open(ChannelId id) const;
  void send(FrameKind kind, ChannelId id, std::string_view bytes = {});
  void send_data(ChannelId id, std::string_view bytes);
  // Reads all that the channel has now, whatever its window.
  void drain(ChannelId id);
  // Tells the other side how much of a lent page has been read.
  void settle_loan(ChannelId id);
  // Stands for all that has been written to the channel's descriptor so far.
  std::uint64_t mark(ChannelId id) const;
  bool has_delivered(ChannelId id, std::uint64_t mark) const;

  // One round. The sources are served first. Throws when the line has closed, or has carried what it must not.
  void wait(const std::vector<Source>& sources, int timeout_ms);

 private:
  struct Channel {
    Fd fd;
    Options options;
    std::uint64_t sent = 0;
    std::uint64_t delivered = 0;
    std::deque<std::string> pending;
    std::size_t pending_bytes = 0;
    std::size_t lent = 0;
    bool ends_after_pending = false;
    bool is_reset = false;
    // The kernel tells of a reset once. If a write has met it, the reads that follow find a clean end.
    bool write_met_reset = false;
  };

  Channel* find(ChannelId id);
  bool may_read(const Channel& channel) const;
  void read_channel(ChannelId id, Channel& channel);
  ssize_t lend_page(Channel& channel);
  void take_lent(Channel& channel, std::uint64_t bytes);
  void write_channel(ChannelId id, Channel& channel);
  void stop_writing(ChannelId id, Channel& channel);
  void read_line();
  void write_line();
  void handle(const Frame& frame);

  Fd line_;
  std::function<void(const Frame&)> on_frame_;
  std::map<ChannelId, Channel> channels_;
  std::string incoming_;
  std::string outgoing_;
  std::vector<char> buffer_;
};

}  // namespace remand
