#include "Decider.h"
#include "Names.h"
#include "Profile.h"

using namespace llvm;

namespace compiler_rl {

static bool isSkipped(const Settings &Config, ThinOrFullLTOPhase Phase) {
  return (Config.WaitsForLink && Phase == ThinOrFullLTOPhase::FullLTOPreLink) ||
         (Config.SkipsLink && isAtLink(Phase));
}

Decider::Decider(Module &M, FunctionAnalysisManager &FAM,
                 const Settings &Config, Diagnostics Errors, const Inliner &How,
                 Departures &Made)
    : M(M), Config(Config), Report(Errors), Made(Made),
      Protection(How, Report, Made), IsLink(isAtLink(How.Context.LTOPhase)),
      IsIdle(isSkipped(Config, How.Context.LTOPhase)) {
  if (Config.featureSet() != FeatureSet::Llvm)
    FromIr.emplace(M, FAM, How.Context.LTOPhase, Relatives.emplace(M));
  else if (Config.Seed)
    Relatives.emplace(M);
  if (Config.SkipHot)
    Hot = findHotFunctions(M);
  // ThinLTO's threads finish in any order. Whoever was asked, though, must find
  // the records in the order of the questions.
  if (How.Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPostLink &&
      Config.Ask.empty())
    Place = M.getModuleIdentifier();
  if (!IsIdle && hasSizeOptimizedCode(M)) {
    if (hasPolicy() || !Config.Records.empty())
      Protection.prepare(M, Config, How.Context.LTOPhase);
    TracksDepartures = hasPolicy() && (Config.Mark || Protection.isActive());
    if (TracksDepartures || Config.Defaults ||
        (Config.Named && Config.Named->hasPremises()))
      Premises = measurePremises(M);
  }
  if (Error E =
          makeActor(Config, {IsLink ? "link" : "compile", sourceFileOf(M)},
                    Report, Log)
              .moveInto(Deciding))
    Report.error(std::move(E));
}

Decider::~Decider() {
  if (!Deciding)
    return;
  if (!Config.Records.empty()) {
    if (Error E = Log.write(Config.Records, M, Place, Config.Wanted))
      Report.error(std::move(E));
  } else if (std::string Cause = Deciding->shortfall(); !Cause.empty()) {
    std::string News = Report.subject() + " " + Cause + ".";
    if (Config.Strict)
      Report.error(failure(News + " Tune again, or unset COMPILER_RL_STRICT."));
    else
      Report.note(News);
  } else if (Log.fallbacks()) {
    Report.note(Report.subject() +
                " has changed since the policy was tuned, or was not in its "
                "corpus, so the network made " +
                Twine(Log.fallbacks()) + " of the decisions.");
  }
}

Decider::Decision Decider::decide(CallBase &Call, Observation OfLlvm,
                                  function_ref<bool()> RunHeuristic) {
  if (!Deciding)
    return {false, nullptr};
  std::optional<bool> Default;
  auto GetDefault = [&] {
    if (!Default)
      Default = RunHeuristic();
    return *Default;
  };
  StringRef Caller = symbolOf(*Call.getCaller());
  const Function &Called = *Call.getCalledFunction();
  StringRef Callee = symbolOf(Called);
  SmallVector<int64_t, 96> Seen(OfLlvm), All(OfLlvm);
  if (FromIr && Config.Wanted != FeatureSet::Llvm)
    FromIr->append(Call, Config.Wanted, GetDefault(), Seen);
  auto ForNetwork = [&]() -> Observation {
    if (!FromIr || Config.featureSet() == Config.Wanted)
      return Seen;
    if (All.size() == OfLlvm.size())
      FromIr->append(Call, Config.featureSet(), GetDefault(), All);
    return All;
  };
  // A link draws anew for the calls that its compiles declined.
  uint64_t Luck = (Relatives ? Relatives->of(Called).Hash : 0) + IsLink;
  Premise Held = Premises.lookup(Callee);
  Question Asked = {Caller, Callee, Held, Seen, ForNetwork, Luck, GetDefault};
  // Asked at protected sites too, so that chains and tables stay in step.
  Expected<bool> Wish = Deciding->act(Asked);
  if (!Wish) {
    Deciding.reset();
    Report.error(Wish.takeError());
    return {false, nullptr};
  }
  std::optional<bool> Usual = Default;
  if (Config.Defaults) {
    Usual = expectedToStdOptional(Deciding->unlisted(Asked));
    Log.addPremise(Callee, Held);
  }
  bool IsProtected = Protection.isProtected(Call);
  bool IsGuarded = hasPolicy() && IsProtected;
  bool Answer = IsGuarded ? Protection.answer(Call, GetDefault()) : *Wish;
  if (IsGuarded)
    Made.notePlain(Call, Answer);
  else if (TracksDepartures)
    noteAnswer(Call, Answer, GetDefault());
  if (FromIr)
    FromIr->noteAnswer(Called, Answer);
  if (Config.Records.empty())
    return {Answer, nullptr, IsGuarded};
  Records::Row &Added =
      Log.add(Caller, Callee, Seen, *Wish, Answer, Usual, IsProtected);
  return {Answer, &Added.Inlined, IsGuarded};
}

bool Decider::confirm(const CallBase &Call, bool OfHeuristic) {
  if (!TracksDepartures)
    return OfHeuristic;
  bool IsMandatory = Call.hasFnAttr(Attribute::AlwaysInline);
  if (IsMandatory || Call.isNoInline() || Protection.isProtected(Call)) {
    bool Answer = OfHeuristic && (IsMandatory || Protection.permits(Call));
    Made.notePlain(Call, Answer);
    return Answer;
  }
  noteAnswer(Call, OfHeuristic, OfHeuristic);
  return OfHeuristic;
}

void Decider::noteDeclined(const CallBase &Call,
                           function_ref<bool()> RunHeuristic) {
  if (TracksDepartures && RunHeuristic())
    noteAnswer(Call, false, true);
}

void Decider::noteAnswer(const CallBase &Call, bool Answer, bool OfHeuristic) {
  Made.note(Call, Answer, OfHeuristic,
            Premises.lookup(symbolOf(*Call.getCalledFunction())).Uses > 1);
}

} // namespace compiler_rl
