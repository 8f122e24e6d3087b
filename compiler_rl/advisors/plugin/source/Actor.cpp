#include "Actor.h"
#include "Chain.h"
#include "RemoteActor.h"
#include "llvm/Support/xxhash.h"
#include <cmath>

using namespace llvm;

namespace compiler_rl {

static bool isBetterInlined(const Scores &Of) { return Of[1] > Of[0]; }

namespace {

class HeuristicActor : public Actor {
  Expected<bool> act(const Question &Asked) override { return Asked.Default(); }
};

class GreedyActor : public Actor {
public:
  explicit GreedyActor(const Network &Net) : Net(Net) {}

  Expected<bool> act(const Question &Asked) override {
    return isBetterInlined(Net.evaluate(Asked.ForNetwork()));
  }

private:
  const Network &Net;
};

/// All calls of a family of callees draw the same number. So a rollout tries
/// being rid of a body, which takes all its calls, and twins stay folded.
class SamplingActor : public Actor {
public:
  SamplingActor(const Network &Net, uint64_t Seed, Records &Log)
      : Net(Net), Seed(Seed), Log(Log) {}

  Expected<bool> act(const Question &Asked) override {
    Scores Of = Net.evaluate(Asked.ForNetwork());
    Log.addOutputs(Of);
    std::array<uint64_t, 2> Key = {Seed, Asked.Luck};
    uint64_t Bits = xxh3_64bits(bytesOf<uint64_t>(Key));
    double Draw = static_cast<double>(Bits >> 11) * 0x1p-53;
    if (Net.isCategorical())
      return Draw < 1 / (1 + std::exp(double{Of[0]} - Of[1]));
    return Draw < Net.epsilon() ? Bits & 1 : isBetterInlined(Of);
  }

private:
  const Network &Net;
  uint64_t Seed;
  Records &Log;
};

class TunedActor : public Actor {
public:
  TunedActor(const Policy &Tuned, std::string Refusal, Records &Log)
      : Tuned(Tuned), Refusal(std::move(Refusal)), Log(Log) {}

  Expected<bool> act(const Question &Asked) override {
    if (!Log.fallbacks())
      if (std::optional<bool> Stored = Tuned.find(Keys.key(Asked.Seen)))
        return *Stored;
    if (!Refusal.empty())
      return failure(Refusal);
    Log.addFallback();
    return isBetterInlined(Tuned.network().evaluate(Asked.ForNetwork()));
  }

private:
  const Policy &Tuned;
  std::string Refusal; ///< If not empty, the error that a fallback is.
  Records &Log;
  Chain Keys;
};

class TableActor : public Actor {
public:
  TableActor(const Table &Named, Scope In, std::unique_ptr<Actor> Fallback)
      : Named(Named), In(std::move(In)), Fallback(std::move(Fallback)) {}

  Expected<bool> act(const Question &Asked) override {
    WasAsked = true;
    auto Listed = Named.next(In, Asked.Caller, Asked.Callee, Met);
    if (!Listed)
      return Fallback->act(Asked);
    if (!Named.fits(In, Asked.Callee, Asked.OfCallee)) {
      ++Outdated;
      return Asked.Default();
    }
    ++Applied;
    return *Listed;
  }

  Expected<bool> unlisted(const Question &Asked) override {
    return Fallback->act(Asked);
  }

  std::string shortfall() const override {
    std::optional<int64_t> Tuned = Named.countWhenTuned(In);
    if (!Tuned)
      return Named.isStored() && WasAsked ? "was not part of what was tuned"
                                          : "";
    // Answers at new calls must not make up for those that were dropped.
    int64_t Valid = std::clamp<int64_t>(*Tuned - Outdated, 0, Applied);
    if (Valid >= *Tuned)
      return "";
    return ("has changed since it was tuned: " + Twine(Valid) + " of its " +
            Twine(*Tuned) + " tuned decisions (" + Twine(100 * Valid / *Tuned) +
            "%) still apply")
        .str();
  }

private:
  const Table &Named;
  Scope In;
  std::unique_ptr<Actor> Fallback;
  Table::Progress Met;
  int64_t Applied = 0, Outdated = 0;
  bool WasAsked = false;
};

} // namespace

static std::unique_ptr<Actor> makeStoredActor(const Settings &Config,
                                              const Diagnostics &Report,
                                              Records &Log) {
  if (!Config.Stored)
    return std::make_unique<HeuristicActor>();
  const Policy &Stored = *Config.Stored;
  if (Stored.isTuned()) {
    std::string Refusal;
    if (Config.Strict)
      Refusal = Report.subject() + " has changed since " + Config.Name +
                " was tuned, has other flags, or was not in its corpus. Run "
                "`compiler-rl tune` again, build only the target that was "
                "tuned, or unset COMPILER_RL_STRICT.";
    return std::make_unique<TunedActor>(Stored, std::move(Refusal), Log);
  }
  // With a table, the network would leave most decisions without outputs.
  if (Config.Seed && !Config.Named)
    return std::make_unique<SamplingActor>(Stored.network(), *Config.Seed, Log);
  return std::make_unique<GreedyActor>(Stored.network());
}

Expected<std::unique_ptr<Actor>> makeActor(const Settings &Config,
                                           const Scope &In,
                                           const Diagnostics &Report,
                                           Records &Log) {
  std::unique_ptr<Actor> Result;
  if (Config.Ask.empty())
    Result = makeStoredActor(Config, Report, Log);
  else if (Error E =
               connectRemoteActor(Config.Ask, Config.Wanted).moveInto(Result))
    return E;
  if (Config.Named)
    Result = std::make_unique<TableActor>(*Config.Named, In, std::move(Result));
  return Result;
}

} // namespace compiler_rl
