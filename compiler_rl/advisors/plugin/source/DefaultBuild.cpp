#include "DefaultBuild.h"
#include "Names.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/Transforms/IPO/Inliner.h"

using namespace llvm;

namespace compiler_rl {

namespace {

/// An advisor's factory takes no arguments of ours.
thread_local DefaultBuild *RunningBuild = nullptr;

class WatchedHeuristic : public InlineAdvisor {
public:
  WatchedHeuristic(Module &M, FunctionAnalysisManager &FAM,
                   const InlineParams &Params, InlineContext Context)
      : InlineAdvisor(M, FAM, Context), Watched(M, FAM, Params, Context) {}

  static InlineAdvisor *create(Module &M, FunctionAnalysisManager &FAM,
                               InlineParams Params, InlineContext Context) {
    return new WatchedHeuristic(M, FAM, Params, Context);
  }

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    std::unique_ptr<InlineAdvice> Given = Watched.getAdvice(Call);
    RunningBuild->add(symbolOf(*Call.getCaller()),
                      symbolOf(*Call.getCalledFunction()),
                      Given->isInliningRecommended());
    return Given;
  }

  DefaultInlineAdvisor Watched;
};

} // namespace

static void runInliner(Module &M, const Inliner &How) {
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Components;
  ModuleAnalysisManager Modules;
  // The first registration of an analysis wins.
  auto Uninstrumented = [] { return PassInstrumentationAnalysis(); };
  Loops.registerPass(Uninstrumented);
  Functions.registerPass(Uninstrumented);
  Components.registerPass(Uninstrumented);
  Modules.registerPass(Uninstrumented);
  Modules.registerPass(
      [] { return PluginInlineAdvisorAnalysis(WatchedHeuristic::create); });
  How.Builder.registerLoopAnalyses(Loops);
  How.Builder.registerFunctionAnalyses(Functions);
  How.Builder.registerCGSCCAnalyses(Components);
  How.Builder.registerModuleAnalyses(Modules);
  How.Builder.crossRegisterProxies(Loops, Functions, Components, Modules);
  Modules.getResult<ProfileSummaryAnalysis>(M);
  if (How.Level)
    How.Builder.buildInlinerPipeline(*How.Level, How.Context.LTOPhase)
        .run(M, Modules);
  else
    ModuleInlinerWrapperPass(How.Params, /*MandatoryFirst=*/true, How.Context)
        .run(M, Modules);
}

void DefaultBuild::keep(const Module &M) {
  if (std::exchange(IsKept, true))
    return;
  // A clone would share constants and their lists of users with the original.
  raw_string_ostream OS(Bitcode);
  WriteBitcodeToFile(M, OS, /*ShouldPreserveUseListOrder=*/true);
  ModuleName = M.getModuleIdentifier();
}

void DefaultBuild::runOnce() {
  if (Bitcode.empty())
    return;
  std::string Kept = std::exchange(Bitcode, {});
  LLVMContext Context;
  Context.setDiagnosticHandler(std::make_unique<IgnoreDiagnostics>());
  Expected<std::unique_ptr<Module>> Copy =
      parseBitcodeFile({Kept, ModuleName}, Context);
  if (!Copy) {
    Report.error(Copy.takeError());
    return;
  }
  RunningBuild = this;
  runInliner(**Copy, How);
  RunningBuild = nullptr;
}

void DefaultBuild::add(StringRef Caller, StringRef Callee, bool Inlined) {
  ByCallerAndCallee[Caller][Callee].push_back(Inlined);
  if (Inlined)
    InlinedInto[Callee].insert(Caller);
}

bool DefaultBuild::inlines(StringRef Caller, StringRef Callee,
                           size_t Occurrence) {
  runOnce();
  const std::vector<bool> &Inlined = ByCallerAndCallee[Caller][Callee];
  if (!Inlined.empty())
    return Inlined[std::min(Occurrence, Inlined.size() - 1)];
  // The policy's other decisions made this site. Did the callee's code get
  // there anyway?
  return hostsOf(Callee).contains(Caller);
}

StringSet<> DefaultBuild::hostsOf(StringRef Callee) {
  runOnce();
  StringSet<> Hosts;
  for (SmallVector<StringRef> Waiting = {Callee}; !Waiting.empty();)
    for (StringRef Host : InlinedInto[Waiting.pop_back_val()].keys())
      if (Hosts.insert(Host).second)
        Waiting.push_back(Host);
  return Hosts;
}

} // namespace compiler_rl
