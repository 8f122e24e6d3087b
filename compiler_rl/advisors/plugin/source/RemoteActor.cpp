#include "RemoteActor.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/raw_ostream.h"
#include <fcntl.h>
#include <mutex>
#include <unistd.h>

using namespace llvm;

namespace compiler_rl {

static std::string validText(StringRef Text) {
  return json::isUTF8(Text) ? Text.str() : json::fixUTF8(Text);
}

namespace {

std::mutex ChannelMutex;

class RemoteActor : public Actor {
public:
  explicit RemoteActor(std::string Base) : Base(std::move(Base)) {}
  RemoteActor(const RemoteActor &) = delete;
  RemoteActor &operator=(const RemoteActor &) = delete;
  ~RemoteActor() override {
    for (int Descriptor : {Out, In})
      if (Descriptor >= 0)
        close(Descriptor);
  }

  Error connect() {
    if (Error E = openEnd(".out", O_WRONLY, Out))
      return E;
    if (Error E = openEnd(".in", O_RDONLY, In))
      return E;
    std::string Header;
    raw_string_ostream OS(Header);
    json::OStream Json(OS);
    Json.object([&] { writeHeader(Json); });
    return send(Header + "\n");
  }

  Expected<bool> act(const Question &Asked) override {
    std::string Context, Message;
    raw_string_ostream(Context) << json::Value(json::Array{
        validText(Asked.Caller), validText(Asked.Callee), Asked.Default()});
    raw_string_ostream(Message)
        << json::Value(json::Object{{"context", Context}})
        << "\n{\"observation\":" << Count++ << "}\n"
        << bytesOf(Asked.Seen) << "\n";
    if (Error E = send(Message))
      return E;
    std::array<char, sizeof(int64_t)> Reply = {};
    for (size_t Have = 0; Have < Reply.size();) {
      ssize_t Got = sys::RetryAfterSignal(-1, ::read, In, &Reply[Have],
                                          Reply.size() - Have);
      if (Got <= 0)
        return broken(".in", Got ? sys::StrError() : "it was closed");
      Have += Got;
    }
    return any_of(Reply, [](char Byte) { return Byte != 0; });
  }

private:
  /// Fails, where a blocking open would hang, if nobody has the other end.
  Error openEnd(const char *End, int Mode, int &Descriptor) {
    Descriptor = open((Base + End).c_str(), Mode | O_NONBLOCK | O_CLOEXEC);
    if (Descriptor < 0 || fcntl(Descriptor, F_SETFL, Mode) < 0)
      return broken(End, sys::StrError());
    return Error::success();
  }

  Error send(StringRef Bytes) {
    while (!Bytes.empty()) {
      ssize_t Sent =
          sys::RetryAfterSignal(-1, ::write, Out, Bytes.data(), Bytes.size());
      if (Sent < 0)
        return broken(".out", sys::StrError());
      Bytes = Bytes.drop_front(Sent);
    }
    return Error::success();
  }

  Error broken(const char *End, const std::string &Cause) const {
    return failure("Nobody answers at " + Base + End + " (" + Cause +
                   "). Run the command again through compiler-rl.");
  }

  std::scoped_lock<std::mutex> Turn{ChannelMutex};
  std::string Base;
  int Out = -1, In = -1;
  uint64_t Count = 0;
};

} // namespace

Expected<std::unique_ptr<Actor>> connectRemoteActor(const std::string &Base) {
  auto Remote = std::make_unique<RemoteActor>(Base);
  if (Error E = Remote->connect())
    return E;
  return Remote;
}

} // namespace compiler_rl
