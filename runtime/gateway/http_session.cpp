#include "gateway/http_rewrite.hpp"
#include "gateway/inflater.hpp"
#include "gateway/sessions.hpp"

namespace remand {
namespace {

constexpr std::uint64_t handshake_patience_ms = 30'000;
constexpr std::uint64_t lingering_ms = 5'000;

// A body on its way out: scrubbed, framed and counted.
class BodyWriter {
 public:
  BodyWriter(Stream& destination, Meter& meter, bool is_chunked, const Disguises& disguises)
      : destination_(destination), meter_(meter), is_chunked_(is_chunked), scrubber_(disguises) {}

  void add(std::string_view bytes) {
    scrubber_.pass(bytes, [this](std::string_view clean) { frame(clean); });
  }
  void finish() {
    scrubber_.finish([this](std::string_view clean) { frame(clean); });
    if (!is_chunked_) return;
    meter_.charge(last_chunk.size());
    chunks_ += last_chunk;
  }
  // Many small chunks go in one TLS record.
  Task<> flush() {
    destination_.queue(std::exchange(chunks_, {}));
    return destination_.flush();
  }

 private:
  // The sender chooses the sizes of chunks, so those carry information too.
  void frame(std::string_view bytes) {
    if (!is_chunked_) return meter_.charge(bytes.size()), destination_.queue(bytes);
    const std::size_t earlier = chunks_.size();
    append_chunk(chunks_, bytes);
    meter_.charge(chunks_.size() - earlier);
  }

  Stream& destination_;
  Meter& meter_;
  bool is_chunked_;
  Scrubber scrubber_;
  std::string chunks_;
};

// One request and its response.
class Exchange {
 public:
  explicit Exchange(Connection& connection)
      : connection_(connection), client_(connection.client), route_(connection.route), services_(connection.services) {}
  Exchange(const Exchange&) = delete;
  ~Exchange() { connection_.recheck_request = nullptr; }

  // True when the connection can carry another.
  Task<bool> run() {
    std::optional<Refusal> refusal;
    std::optional<Failure> failure;
    try {
      co_return co_await carry_out();
    } catch (const Refusal& trouble) {
      refusal = trouble;
    } catch (const BadMessage& trouble) {
      refusal = Refusal(malformed(trouble), 400);
    } catch (const Failure& trouble) {
      failure = trouble;
    }
    if (refusal) {
      co_await connection_.report(*refusal);
      co_await answer(refusal->status, refusal->what());
    } else if (failure) {
      co_await connection_.report(*failure);
      co_await answer(502, cat("cannot reach ", route_.text(), ": ", failure->what()));
    }
    co_return false;
  }

 private:
  static const Disguises& no_disguises() {
    static const Disguises none;
    return none;
  }

  Denial malformed(const BadMessage& trouble) const {
    return {"request", route_.text(), cat("the request is malformed or ambiguous: ", trouble.what())};
  }

  Stream& server() { return connection_.server.value(); }

  Task<bool> carry_out() {
    connection_.owes_upload = true;
    if (!co_await receive_head(client_, request_)) co_return false;
    HttpHead& head = request_.head();
    const auto terms = services_.terms;
    admitted_ = admit_request(head, route_);
    if (terms->asks) co_await ask_supervisor();
    co_await reach_server();
    if (services_.terms != terms) admitted_ = admit_request(head, route_);
    brokered_ = services_.broker.fill(head, route_, admitted_, client_.has_tls(), boot_clock_ms());
    if (route_.has_secrets()) disguises_ = &services_.broker.disguises();
    if (const Proxy* proxy = connection_.plain_proxy) address_to(*proxy, head);
    connection_.recheck_request = [this] { return recheck(); };
    co_await announce(admitted_, brokered_);
    client_.socket().throw_if_aborted();
    queue_head(head);
    co_await both(send_body(), return_response(), [this] { connection_.abort(); });
    if (is_upgraded_) co_await carry_upgraded();
    keeps_alive_ = keeps_alive_ && request_.is_done();
    if (!keeps_alive_) co_await close_in_good_order();
    co_return keeps_alive_;
  }

  void address_to(const Proxy& proxy, HttpHead& head) const {
    head.target = cat("http://", route_.text(), head.target == "*" ? "" : head.target);
    if (proxy.authorization.empty()) return;
    if (lowercase(head.method) == "trace")
      throw Refusal({"request", route_.title_of(admitted_), "the answer to TRACE would show the proxy's password"});
    head.set("Proxy-Authorization", proxy.authorization);
  }

  Task<> ask_supervisor() {
    co_await connection_.ask_to_connect();
    const auto& path = admitted_.path;
    Json fields = Json::object().set("method", admitted_.method).set("tls", client_.has_tls());
    fields.set("path", path ? path->narrow_reading() : admitted_.raw_path);
    fields.set("decoded_path", path ? path->wide_reading() : admitted_.raw_path);
    co_await connection_.ask("request", std::move(fields));
  }

  // A stream or a WebSocket would otherwise outlast the grant or the secret that opened it.
  std::optional<Denial> recheck() const {
    for (const auto& lease : brokered_.used) {
      if (auto denial = services_.broker.check_ending(*lease, route_, admitted_)) return denial;
    }
    return route_.check(admitted_);
  }

  void queue_head(HttpHead& head) {
    const std::string text = head.text();
    connection_.upload.charge(text.size());
    server().queue(text);
  }

  Task<> reach_server() {
    auto& server = connection_.server;
    // A server may close a connection that is idle.
    if (!server || server->has_news()) co_await connection_.dial(!client_.has_tls());
    is_reused_ = std::exchange(connection_.has_sent_request, true);
    if (client_.has_tls() && !server.value().has_tls()) co_await secure_server();
  }

  Task<> secure_server() {
    const Timer deadline(handshake_patience_ms, [this] { server().socket().abort(); });
    std::optional<std::string> failure = "it broke off, or took too long";
    try {
      failure = co_await server().start_tls(services_.tls.toward_host(route_));
    } catch (const Broken&) {
      client_.socket().throw_if_aborted();
    }
    if (!failure) co_return;
    const auto fault = certificate_fault(server().tls());
    if (!fault) throw Failure(cat("the TLS handshake failed: ", *failure));
    throw connection_.refusal(cat("its certificate cannot be verified: ", *fault,
                                  ". If a private authority signed it, name that root under the entry's \"ca\""),
                              Json::object(), 502);
  }

  // The query is left out, since tokens travel there.
  Json record_of(const Request& request) const {
    const std::string& path = request.path ? request.path->normalised() : request.raw_path;
    return connection_.record().set("method", request.method.substr(0, 32)).set("path", path.substr(0, 2048));
  }

  Task<> announce(const Request& request, const Brokered& brokered) {
    SupervisorLink& supervisor = services_.supervisor;
    for (const Denial& denial : brokered.withheld) co_await supervisor.deny(denial, connection_.origin());
    Json record = record_of(request).set("tls", client_.has_tls());
    co_await supervisor.announce("request", std::move(record));
    for (const auto& lease : brokered.used) {
      const Secret* secret = &lease->secret;
      record = Json::object().set("event", "used").set("name", secret->name).merge(record_of(request));
      if (!secret->identity.empty()) record.set("identity", secret->identity);
      co_await supervisor.announce("secret", std::move(record));
    }
  }

  // False when the server has stopped reading. It may well have answered first.
  static Task<bool> try_flush(BodyWriter& writer) {
    try {
      co_await writer.flush();
    } catch (const Broken&) {
      co_return false;
    }
    co_return true;
  }

  Task<> send_body() {
    BodyWriter writer(server(), connection_.upload, request_.is_chunked(), no_disguises());
    const ByteSink pass_on = [&](std::string_view bytes) { writer.add(bytes); };
    while (!request_.is_done()) {
      if (!co_await try_flush(writer)) co_return;
      std::string_view bytes;
      try {
        bytes = co_await client_.read();
      } catch (const Broken&) {
        if (!is_answered_) throw;
      }
      if (bytes.empty() && is_answered_) co_return;
      if (bytes.empty()) throw Broken();
      client_.put_back(request_.read_body(bytes, pass_on));
    }
    writer.finish();
    co_await try_flush(writer);
    connection_.owes_upload = false;
  }

  Task<> return_response() {
    const bool is_head = request_.head().method == "HEAD";
    for (unsigned status = 0; status < 200 && !is_upgraded_;) {
      HttpReader response(is_head ? HttpReader::Kind::response_without_body : HttpReader::Kind::response);
      try {
        co_await receive_response_head(response);
        status = response.head().status;
        co_await pass_on(response);
      } catch (const BadMessage& trouble) {
        throw Failure(cat("its response is malformed or ambiguous: ", trouble.what()));
      }
    }
    is_answered_ = true;
    // The rest of a body that the server does not want is not waited for.
    if (!keeps_alive_ && !request_.is_done()) connection_.abort();
  }

  Task<> receive_response_head(HttpReader& response) {
    bool has_head = false;
    try {
      has_head = co_await receive_head(server(), response, &connection_.download);
    } catch (const Broken&) {
      client_.socket().throw_if_aborted();
      connection_.download.budget.require(0);
    }
    // When an idle connection closes under its request, a client knows to send it again.
    if (!has_head && is_reused_ && !response.has_begun()) throw Broken();
    if (!has_head) throw Failure("it closed the connection without an answer");
  }

  std::unique_ptr<Inflater> inflater_for(HttpReader& response) {
    HttpHead& head = response.head();
    Strings codings = head.tokens("content-encoding");
    std::erase_if(codings, [](const std::string& coding) { return coding.empty() || coding == "identity"; });
    if (disguises_->empty() || codings.empty() || response.is_done()) return nullptr;
    if (codings.size() != 1 || !contains({"gzip", "x-gzip", "deflate"}, codings[0]))
      throw Failure("its response is in an encoding that cannot be searched for secrets");
    head.remove("content-encoding");
    head.remove("content-length");
    if (!request_.head().is_http_1_0 && !head.is_http_1_0) head.set("Transfer-Encoding", "chunked");
    return std::make_unique<Inflater>();
  }

  Task<> pass_on(HttpReader& response) {
    HttpHead& head = response.head();
    is_upgraded_ = head.status == 101;
    if (head.status < 100 || (is_upgraded_ && !request_.head().has("upgrade")))
      throw BadMessage("its status does not answer the request");
    const std::unique_ptr<Inflater> inflater = inflater_for(response);
    keeps_alive_ =
        request_.keeps_alive() && response.keeps_alive() && !is_upgraded_ && (!inflater || response.is_chunked());
    has_responded_ = head.status >= 200 || is_upgraded_;
    queue_response_head(head);
    if (response.is_done()) co_return co_await client_.flush();

    BodyWriter writer(client_, connection_.download, response.is_chunked(), *disguises_);
    const ByteSink take = [&](std::string_view bytes) { inflater ? inflater->feed(bytes) : writer.add(bytes); };
    while (!response.is_done()) {
      if (!server().has_unread()) co_await writer.flush();
      const std::string_view bytes = co_await server().read();
      if (bytes.empty()) response.read_end();
      server().put_back(response.read_body(bytes, take));
      if (inflater) co_await drain(*inflater, writer);
    }
    writer.finish();
    co_await writer.flush();
  }

  void queue_response_head(HttpHead& head) {
    // It would send the client round the gateway, to a port or a protocol that is not granted.
    head.remove("alt-svc");
    std::string text = head.text();
    scrub(text, *disguises_);
    client_.queue(text);
  }

  static Task<> drain(Inflater& inflater, BodyWriter& writer) {
    for (std::string piece = inflater.next(); !piece.empty(); piece = inflater.next()) {
      writer.add(piece);
      co_await writer.flush();
      co_await take_turns();
    }
  }

  // Each piece is scrubbed by itself: holding its end back could hold up a whole message.
  static Task<> copy(Stream& from, Stream& to, Meter& meter, const Disguises& disguises) {
    for (;;) {
      std::string piece(co_await from.read());
      if (piece.empty()) break;
      meter.charge(piece.size());
      scrub(piece, disguises);
      to.queue(std::exchange(piece, {}));
      co_await to.flush();
    }
    co_await to.close_output();
  }

  Task<> carry_upgraded() {
    return both(copy(client_, server(), connection_.upload, no_disguises()),
                copy(server(), client_, connection_.download, *disguises_), [this] { connection_.abort(); });
  }

  Task<> answer(unsigned status, std::string explanation) {
    if (has_responded_) throw Broken();
    // A refusal quotes what the workload sent, and a failure what the host did.
    scrub(explanation, *disguises_);
    client_.queue(own_response(status, explanation, request_.head().method != "HEAD"));
    co_await close_in_good_order();
  }

  // Closing with input unread would send a reset, which can overtake the response.
  Task<> close_in_good_order() {
    if (is_upgraded_) co_return;
    connection_.owes_upload = false;
    connection_.server.reset();
    client_.socket().revive();
    const Timer deadline(lingering_ms, [this] { client_.socket().abort(); });
    try {
      co_await client_.close_output();
      for (bool has_more = true; has_more;) has_more = !(co_await client_.read()).empty();
    } catch (const Broken&) {
      co_return;
    }
  }

  Connection& connection_;
  Stream& client_;
  const Route& route_;
  Services& services_;
  const Disguises* disguises_ = &no_disguises();
  Request admitted_;
  Brokered brokered_;
  HttpReader request_{HttpReader::Kind::request};
  bool is_reused_ = false;
  // The client has the start of the final response, and then the whole.
  bool has_responded_ = false;
  bool is_answered_ = false;
  bool is_upgraded_ = false;
  bool keeps_alive_ = false;
};

}  // namespace

Task<> serve_http(Connection& connection) {
  // While a response is awaited, nothing else looks at the client.
  connection.client.socket().on_reset([&connection] {
    if (!connection.owes_upload) connection.abort();
  });
  for (bool goes_on = true; goes_on;) {
    Exchange exchange(connection);
    goes_on = co_await exchange.run();
  }
}

}  // namespace remand
