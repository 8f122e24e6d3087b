#include "Decider.h"
#include "Names.h"

using namespace llvm;

namespace compiler_rl {

Decider::Decider(Module &M, const Settings &Config, Diagnostics Errors,
                 const Inliner &How)
    : M(M), Config(Config), Report(Errors) {
  // ThinLTO's threads finish in any order. Whoever was asked, though, must find
  // the records in the order of the questions.
  if (How.Context.LTOPhase == ThinOrFullLTOPhase::ThinLTOPostLink &&
      Config.Ask.empty())
    Place = M.getModuleIdentifier();
  if (hasPolicy() && hasSizeOptimizedCode(M))
    if (Error E = Protection.prepare(M, Config.Exclude, How))
      Report.error(std::move(E));
  if (Error E = makeActor(Config, M, Report, Log).moveInto(Deciding))
    Report.error(std::move(E));
}

Decider::~Decider() {
  if (!Deciding)
    return;
  if (!Config.Records.empty()) {
    if (Error E = Log.write(Config.Records, M, Place))
      Report.error(std::move(E));
  } else if (Log.fallbacks()) {
    Report.note(Report.subject() +
                " has changed since the policy was tuned, or was not in its "
                "corpus, so the network made " +
                Twine(Log.fallbacks()) + " of the decisions.");
  }
}

Decider::Decision Decider::decide(CallBase &Call, Observation Seen,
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
  StringRef Callee = symbolOf(*Call.getCalledFunction());
  // Asked at protected sites too, so that chains and tables stay in step.
  Expected<bool> Wish = Deciding->act({Caller, Callee, Seen, GetDefault});
  if (!Wish) {
    Deciding.reset();
    Report.error(Wish.takeError());
    return {false, nullptr};
  }
  bool IsGuarded = hasPolicy() && Protection.isProtected(Call);
  bool Answer = IsGuarded ? Protection.answer(Call) : *Wish;
  if (Config.Records.empty())
    return {Answer, nullptr, IsGuarded};
  if (Config.Defaults)
    GetDefault();
  return {Answer,
          &Log.add(Caller, Callee, Seen, *Wish, Answer, Default).Inlined,
          IsGuarded};
}

} // namespace compiler_rl
