#include "RemoteActor.h"
#include "Names.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include <fcntl.h>
#include <mutex>
#include <unistd.h>

using namespace llvm;

namespace compiler_rl {

static bool isYes(StringRef Reply) { return !Reply.ltrim('\0').empty(); }

namespace {

std::mutex ChannelMutex;

constexpr size_t ReplyBytes = sizeof(int64_t);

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

  Error connect(FeatureSet Set) {
    if (Error E = openEnd(".out", O_WRONLY, Out))
      return E;
    if (Error E = openEnd(".in", O_RDONLY, In))
      return E;
    std::string Header;
    raw_string_ostream OS(Header);
    json::OStream Json(OS);
    Json.object([&] { writeHeader(Json, Set); });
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
    std::array<char, ReplyBytes> Reply = {};
    for (size_t Have = 0; Have < Reply.size();) {
      ssize_t Got = sys::RetryAfterSignal(-1, ::read, In, &Reply[Have],
                                          Reply.size() - Have);
      if (Got <= 0)
        return broken(".in", Got ? sys::StrError() : "it was closed");
      Have += Got;
    }
    return isYes({Reply.data(), Reply.size()});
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

/// Takes the replies of an earlier run from a file.
class ReplayingActor : public Actor {
public:
  ReplayingActor(std::string Path, std::unique_ptr<MemoryBuffer> Replies)
      : Path(std::move(Path)), Replies(std::move(Replies)) {}

  Expected<bool> act(const Question &) override {
    StringRef Reply = Replies->getBuffer().substr(Taken, ReplyBytes);
    if (Reply.size() < ReplyBytes)
      return failure("The answers in " + Path +
                     " end before the compiler's questions do.");
    Taken += ReplyBytes;
    return isYes(Reply);
  }

private:
  /// A module's replies follow those of the module before it.
  static inline size_t Taken = 0;

  std::scoped_lock<std::mutex> Turn{ChannelMutex};
  std::string Path;
  std::unique_ptr<MemoryBuffer> Replies;
};

} // namespace

Expected<std::unique_ptr<Actor>> connectRemoteActor(const std::string &Base,
                                                    FeatureSet Set) {
  if (std::string Path = Base + ".in"; sys::fs::is_regular_file(Path)) {
    auto Replies = MemoryBuffer::getFile(Path);
    if (!Replies)
      return createFileError(Path, Replies.getError());
    return std::make_unique<ReplayingActor>(Path, std::move(*Replies));
  }
  auto Remote = std::make_unique<RemoteActor>(Base);
  if (Error E = Remote->connect(Set))
    return E;
  return Remote;
}

} // namespace compiler_rl
