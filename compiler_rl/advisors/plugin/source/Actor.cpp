#include "Actor.h"
#include "Chain.h"
#include "Names.h"
#include "RemoteActor.h"
#include "llvm/Support/xxhash.h"
#include <cmath>
#include <random>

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
    return isBetterInlined(Net.evaluate(Asked.Seen));
  }

private:
  const Network &Net;
};

class SamplingActor : public Actor {
public:
  SamplingActor(const Network &Net, uint64_t Seed, Records &Log)
      : Net(Net), Random(Seed), Log(Log) {}

  Expected<bool> act(const Question &Asked) override {
    Scores Of = Net.evaluate(Asked.Seen);
    Log.addOutputs(Of);
    if (Net.isCategorical())
      return uniform() < 1 / (1 + std::exp(double{Of[0]} - Of[1]));
    return uniform() < Net.epsilon() ? uniform() < 0.5 : isBetterInlined(Of);
  }

private:
  /// The standard fixes the generator's numbers, but not its distributions'.
  double uniform() { return static_cast<double>(Random() >> 11) * 0x1p-53; }

  const Network &Net;
  std::mt19937_64 Random;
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
    return isBetterInlined(Tuned.network().evaluate(Asked.Seen));
  }

private:
  const Policy &Tuned;
  std::string Refusal; ///< If not empty, the error that a fallback is.
  Records &Log;
  Chain Keys;
};

class TableActor : public Actor {
public:
  TableActor(const Table &Named, std::unique_ptr<Actor> Fallback)
      : Named(Named), Fallback(std::move(Fallback)) {}

  Expected<bool> act(const Question &Asked) override {
    std::optional<bool> Listed = Named.next(Asked.Caller, Asked.Callee, Taken);
    Expected<bool> Wish = Listed ? *Listed : Fallback->act(Asked);
    if (!Wish)
      return Wish;
    return Named.force(Keys.key(Asked.Seen), *Wish);
  }

private:
  const Table &Named;
  std::unique_ptr<Actor> Fallback;
  Table::Progress Taken;
  Chain Keys;
};

} // namespace

/// Depends on the module's functions, but on no path and no other module.
static uint64_t moduleSeed(uint64_t Seed, const Module &M) {
  std::string Text = std::to_string(Seed);
  for (const Function &F : M)
    Text += (" " + sourceName(symbolOf(F)) + " " + Twine(F.size())).str();
  return xxh3_64bits(Text);
}

static std::unique_ptr<Actor> makeStoredActor(const Settings &Config,
                                              const Module &M,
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
    return std::make_unique<SamplingActor>(Stored.network(),
                                           moduleSeed(*Config.Seed, M), Log);
  return std::make_unique<GreedyActor>(Stored.network());
}

Expected<std::unique_ptr<Actor>> makeActor(const Settings &Config,
                                           const Module &M,
                                           const Diagnostics &Report,
                                           Records &Log) {
  std::unique_ptr<Actor> Result;
  if (Config.Ask.empty())
    Result = makeStoredActor(Config, M, Report, Log);
  else if (Error E = connectRemoteActor(Config.Ask).moveInto(Result))
    return E;
  if (Config.Named)
    Result = std::make_unique<TableActor>(*Config.Named, std::move(Result));
  return Result;
}

} // namespace compiler_rl
