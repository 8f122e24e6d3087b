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
/// A call is close if the size model's verdict is within these bytes and this
/// fraction of the callee's body.
constexpr int64_t CloseBytes = 8, CloseShare = 3;

struct IrFeatures::Row {
#define IR_FEATURE(Name) int64_t Name = 0;
#include "IrFeatures.def"

  /// Those that must all be inlined for the callee to go. A body that twins
  /// share needs the calls of all of them. lld folds none with landing pads.
  int64_t callsOfBody() const {
    bool Folds = callee_twins && !callee_landing_pads;
    return std::max<int64_t>({callee_calls, Folds ? family_calls : 0, 1});
  }
  /// This call's share of the bytes that go with the callee, as a copy costs.
  int64_t credit() const {
    return std::max<int64_t>(freed_bytes / callsOfBody() - CopyBytes, 0);
  }
  /// If all the calls are like this one, and the callee goes where it can.
  int64_t netGrowth(int64_t Growth, int64_t Callee) const {
    return freed_bytes ? Growth * callsOfBody() - Callee : Growth;
  }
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
  SmallPtrSet<const Function *, 8> Callers;
  for (const Use &Each : Callee.uses()) {
    const auto *Site = dyn_cast<CallBase>(Each.getUser());
    if (Site && Site->isCallee(&Each)) {
      ++Into.callee_calls;
      Into.callee_calls_here += Site->getCaller() == &Caller;
      Into.callee_callers += Callers.insert(Site->getCaller()).second;
      Into.callee_invokes += isa<InvokeInst>(Site);
      Into.callee_constant_arguments +=
          count_if(Site->args(), IsaPred<Constant>);
    } else {
      Into.callee_address_taken = 1;
    }
    if (++Counted == MostUsesCounted)
      break;
  }
  for (auto Each = Caller.use_begin();
       Each != Caller.use_end() && Into.caller_calls < MostUsesCounted;
       ++Each) {
    ++Into.caller_calls;
    const auto *Site = dyn_cast<CallBase>(Each->getUser());
    Into.caller_address_taken |= !Site || !Site->isCallee(&*Each);
  }
  Into.callee_local = Callee.hasLocalLinkage();
  Into.callee_mergeable = Callee.hasLinkOnceLinkage();
  Into.caller_local = Caller.hasLocalLinkage();
  Into.caller_mergeable = Caller.hasLinkOnceLinkage();
  Answers SoFar = ByCallee.lookup(Callee.getName());
  Into.callee_declined = SoFar.Declined;
  Into.callee_inlined = SoFar.Inlined;
  Family Twins = Relatives.of(Callee);
  Into.callee_twins = Twins.Members - 1;
  Into.family_calls = std::llround(Twins.Calls);
  Answers OfAll = ByFamily.lookup(Twins.Hash >> 1);
  Into.family_declined = OfAll.Declined;
  Into.family_inlined = OfAll.Inlined;
  Family OfCaller = Relatives.of(Caller);
  Into.caller_twins = OfCaller.Members - 1;
  Into.caller_family_calls = std::llround(OfCaller.Calls);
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
  Into.callee_kept_values = Body.Fitted.kept_value + Body.Fitted.spilled_value;
  Into.caller_kept_values = Host.Fitted.kept_value + Host.Fitted.spilled_value;
  Into.fitted_call = Parts(Call).bytes();
  Into.fitted_callee = Body.Fitted.bytes();
  Into.fitted_body = Body.Fitted.bodyBytes();
  Into.fitted_caller = Host.Fitted.bytes();
}

void IrFeatures::describeTrial(CallBase &Call, Row &Into) const {
  int64_t Guess = Into.callee_bytes - 1 - Into.call_bytes;
  bool MayFold = Into.stack_arguments || any_of(Call.args(), IsaPred<Constant>);
  std::optional<Estimates> Tried;
  // Full LTO does best to leave its inlining to the link.
  bool CanWait = Into.before_link && !Into.thin_lto;
  if (Guess > 0 && !CanWait && (MayFold || Into.net_growth <= HopelessGrowth))
    Tried = tryInlining(Call, FAM);
  Estimates Growth =
      Tried.value_or(Estimates{Guess, Into.fitted_body - Into.fitted_call,
                               Into.callee_own_calls - 1, Into.callee_allocas});
  Into.trial_done = Tried.has_value();
  Into.trial_growth = Growth.Bytes;
  Into.trial_net_growth = Growth.Bytes - Into.credit();
  Into.trial_calls = Growth.Calls;
  Into.trial_allocas = Growth.Allocas;
  Into.trial_fitted_growth = Growth.FittedBytes;
  Into.trial_fitted_net_growth =
      Into.netGrowth(Growth.FittedBytes, Into.fitted_callee);
}

void IrFeatures::describeRealCode(CallBase &Call, Row &Into) {
  Into.code_callee = Into.fitted_callee;
  Into.code_growth = Into.trial_fitted_growth;
  Into.code_net_growth = Into.trial_fitted_net_growth;
  int64_t Calls = Into.freed_bytes ? Into.callsOfBody() : 1;
  bool IsClose = std::abs(Into.trial_fitted_net_growth) <=
                 Calls * (CloseBytes + Into.fitted_body / CloseShare);
  if (!Into.at_link || !IsClose)
    return;
  if (!Backend)
    Backend = Generator::create(*Call.getCaller());
  if (!*Backend)
    return;
  auto Callee = generatedBytes(*Call.getCalledFunction(), **Backend, FAM);
  auto Growth = Callee ? generatedGrowth(Call, **Backend, FAM) : std::nullopt;
  Into.code_done = Growth.has_value();
  Into.code_callee = Callee.value_or(Into.code_callee);
  Into.code_growth = Growth.value_or(Into.code_growth);
  Into.code_net_growth = Into.netGrowth(Into.code_growth, Into.code_callee);
}

void IrFeatures::append(CallBase &Call, FeatureSet Wanted, bool OfHeuristic,
                        SmallVectorImpl<int64_t> &Values) {
  Row Site;
  Site.heuristic = OfHeuristic;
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
  Site.net_growth = Site.callee_bytes - 1 - Site.call_bytes - Site.credit();
  if (Wanted >= FeatureSet::Trial)
    describeTrial(Call, Site);
  if (Wanted >= FeatureSet::Code)
    describeRealCode(Call, Site);
#define IR_FEATURE(Name) Values.push_back(Site.Name);
#include "IrFeatures.def"
  Values.resize(features(Wanted).size());
}

void IrFeatures::noteAnswer(const Function &Callee, bool Inline) {
  for (Answers *SoFar :
       {&ByCallee[Callee.getName()], &ByFamily[Relatives.of(Callee).Hash >> 1]})
    ++(Inline ? SoFar->Inlined : SoFar->Declined);
}

void IrFeatures::noteChange(Function &Caller) {
  PreservedAnalyses Others = PreservedAnalyses::all();
  Others.abandon<ShapeAnalysis>();
  FAM.invalidate(Caller, Others);
}

} // namespace compiler_rl
