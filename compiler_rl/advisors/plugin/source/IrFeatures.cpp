#include "IrFeatures.h"
#include "Shape.h"
#include "Trial.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Instructions.h"
#include <cmath>

using namespace llvm;

namespace compiler_rl {

/// Counting every use at every call would take quadratic time.
constexpr int64_t MostUsesCounted = 64;
// What a function costs besides its body: a prologue and an epilogue if it
// makes calls, and its entry in the unwind tables.
constexpr int64_t FrameBytes = 6;
constexpr int64_t DwarfUnwindBytes = 30, ArmUnwindBytes = 4;
/// Under ThinLTO, other modules may yet need an inline function, so dropping it
/// is worth only this share of its bytes.
constexpr double ThinLtoShare = 0.6;
/// A copy of a body costs this much more than its instructions, in spills.
constexpr int64_t CopyBytes = 3;
/// A trial cannot make up for more bytes than this, unless it learns something
/// from the call's arguments.
constexpr int64_t HopelessGrowth = 12;

struct IrFeatures::Row {
#define IR_FEATURE(Name) int64_t Name = 0;
#include "IrFeatures.def"
};

IrFeatures::IrFeatures(Module &M, FunctionAnalysisManager &FAM,
                       ThinOrFullLTOPhase Phase, const Families &Relatives)
    : FAM(FAM), Target(M.getTargetTriple()), Phase(Phase),
      Relatives(Relatives) {
  FAM.registerPass([] { return ShapeAnalysis(); });
}

void IrFeatures::describeStage(Row &Into) const {
  using Stage = ThinOrFullLTOPhase;
  Into.before_link =
      Phase == Stage::ThinLTOPreLink || Phase == Stage::FullLTOPreLink;
  Into.at_link =
      Phase == Stage::ThinLTOPostLink || Phase == Stage::FullLTOPostLink;
  Into.thin_lto =
      Phase == Stage::ThinLTOPreLink || Phase == Stage::ThinLTOPostLink;
  Into.x86 = Target.isX86();
  Into.arm = Target.isARM() || Target.isThumb();
  Into.aarch64 = Target.isAArch64();
}

void IrFeatures::describeUses(const CallBase &Call, Row &Into) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  int64_t Counted = 0;
  for (const Use &Each : Callee.uses()) {
    const auto *Site = dyn_cast<CallBase>(Each.getUser());
    if (Site && Site->isCallee(&Each)) {
      ++Into.callee_calls;
      Into.callee_calls_here += Site->getCaller() == &Caller;
    } else {
      Into.callee_address_taken = 1;
    }
    if (++Counted == MostUsesCounted)
      break;
  }
  for (auto Each = Caller.use_begin();
       Each != Caller.use_end() && Into.caller_calls < MostUsesCounted; ++Each)
    ++Into.caller_calls;
  Into.callee_local = Callee.hasLocalLinkage();
  Into.callee_mergeable = Callee.hasLinkOnceLinkage();
  Into.caller_local = Caller.hasLocalLinkage();
  Into.caller_mergeable = Caller.hasLinkOnceLinkage();
  Answers SoFar = ByCallee.lookup(Callee.getName());
  Into.callee_declined = SoFar.Declined;
  Into.callee_inlined = SoFar.Inlined;
  Family Twins = Relatives.of(Callee);
  Into.callee_twins = Twins.Members - 1;
  Into.caller_twins = Relatives.of(Caller).Members - 1;
  Into.family_calls = std::llround(Twins.Calls);
}

void IrFeatures::describeCode(CallBase &Call, Row &Into) const {
  Function &Callee = *Call.getCalledFunction();
  const Shape &Host = FAM.getResult<ShapeAnalysis>(*Call.getCaller());
  const Shape &Body = FAM.getResult<ShapeAnalysis>(Callee);
  const auto *Invoke = dyn_cast<InvokeInst>(&Call);
  const Instruction *Last =
      (Invoke ? Invoke->getNormalDest() : Call.getParent())->getTerminator();
  Into.is_invoke = Invoke != nullptr;
  Into.callee_unwinds = Callee.needsUnwindTableEntry();
  Into.callee_throwing_calls = Body.ThrowingCalls;
  Into.callee_landing_pads = Body.LandingPads;
  Into.caller_landing_pads = Host.LandingPads;
  Into.leads_to_return = isa<ReturnInst>(Last);
  Into.leads_to_unreachable = isa<UnreachableInst, ResumeInst>(Last);
  Into.stack_arguments = count_if(Call.args(), [](const Value *Argument) {
    return isa<AllocaInst>(getUnderlyingObject(Argument));
  });
  Into.callee_allocas = Body.Allocas;
  Into.callee_own_calls = Body.Calls;
  Into.caller_own_calls = Host.Calls;
  Into.call_bytes = estimateBytes(Call);
  Into.callee_bytes = Body.Bytes;
  Into.caller_bytes = Host.Bytes;
}

void IrFeatures::append(CallBase &Call, FeatureSet Wanted,
                        SmallVectorImpl<int64_t> &Values) {
  Row Site;
  describeStage(Site);
  describeUses(Call, Site);
  describeCode(Call, Site);

  if ((Site.callee_local || Site.callee_mergeable) &&
      !Site.callee_address_taken && !Site.callee_declined) {
    int64_t Unwind = Site.arm ? ArmUnwindBytes : DwarfUnwindBytes;
    auto Whole = static_cast<double>(Site.callee_bytes +
                                     (Site.callee_own_calls ? FrameBytes : 0) +
                                     (Site.callee_unwinds ? Unwind : 0));
    Site.freed_bytes = std::llround(
        Site.callee_mergeable && Site.thin_lto ? Whole * ThinLtoShare : Whole);
  }
  // A body that twins share only goes with the calls of all of them. lld folds
  // no function that has landing pads.
  int64_t Calls = Site.callee_twins && !Site.callee_landing_pads
                      ? std::max(Site.callee_calls, Site.family_calls)
                      : Site.callee_calls;
  int64_t Share = Site.freed_bytes / std::max<int64_t>(Calls, 1) - CopyBytes;
  int64_t Credit = std::max<int64_t>(Share, 0);
  int64_t Guess = Site.callee_bytes - 1 - Site.call_bytes;
  Site.net_growth = Guess - Credit;

  if (Wanted == FeatureSet::Trial) {
    bool MayFold =
        Site.stack_arguments || any_of(Call.args(), IsaPred<Constant>);
    std::optional<int64_t> Tried;
    // Full LTO does best to leave its inlining to the link.
    bool CanWait = Site.before_link && !Site.thin_lto;
    if (Guess > 0 && !CanWait && (MayFold || Site.net_growth <= HopelessGrowth))
      Tried = tryInlining(Call, FAM);
    Site.trial_done = Tried.has_value();
    Site.trial_growth = Tried.value_or(Guess);
    Site.trial_net_growth = Site.trial_growth - Credit;
  }
#define IR_FEATURE(Name) Values.push_back(Site.Name);
#include "IrFeatures.def"
  Values.resize(features(Wanted).size());
}

void IrFeatures::noteAnswer(const Function &Callee, bool Inline) {
  Answers &SoFar = ByCallee[Callee.getName()];
  ++(Inline ? SoFar.Inlined : SoFar.Declined);
}

void IrFeatures::noteChange(Function &Caller) {
  PreservedAnalyses Others = PreservedAnalyses::all();
  Others.abandon<ShapeAnalysis>();
  FAM.invalidate(Caller, Others);
}

} // namespace compiler_rl
