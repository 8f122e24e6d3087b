#include "Advisor.h"
#include "Heuristic.h"
#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Support/CommandLine.h"
#include <mutex>

using namespace llvm;

namespace compiler_rl {

constexpr StringRef ByGuard = " by the guard, as in a plain build";

static void emitNotInlined(OptimizationRemarkEmitter &Remarks,
                           const DebugLoc &Place, const BasicBlock *Block,
                           const Function &Callee, const Function &Caller,
                           StringRef Reason) {
  Remarks.emit([&] {
    return OptimizationRemarkMissed("inline", "NotInlined", Place, Block)
           << "'" << ore::NV("Callee", &Callee) << "' not inlined into '"
           << ore::NV("Caller", &Caller) << "'" << Reason;
  });
}

namespace {

/// Only a place for LLVM to put the features.
class FeatureBuffer : public MLModelRunner {
public:
  explicit FeatureBuffer(LLVMContext &Context)
      : MLModelRunner(Context, Kind::NoOp, features(FeatureSet::Llvm).size()),
        Values(features(FeatureSet::Llvm).size()) {
    for (auto [Index, Spec] : enumerate(features(FeatureSet::Llvm)))
      setUpBufferForTensor(Index, Spec, &Values[Index]);
  }

  Observation observation() const { return Values; }

private:
  void *evaluateUntyped() override { llvm_unreachable("it has no model"); }

  std::vector<int64_t> Values;
};

/// Keeps the features up to date, and makes the remarks of the usual inliner in
/// place of those of LLVM's ML advisor, which are lists of numbers.
class Advice : public MLInlineAdvice {
public:
  /// \p Default, if not null, is the heuristic's advice, which is being taken.
  Advice(MLInlineAdvisor &From, Decider &Deciding, CallBase &Call,
         OptimizationRemarkEmitter &Remarks, Decider::Decision Made,
         std::unique_ptr<InlineAdvice> Default = nullptr)
      : MLInlineAdvice(&From, Call, Remarks, Made.Answer), From(From),
        Deciding(Deciding), Inlined(Made.Inlined),
        Reason(Made.IsGuarded ? ByGuard : StringRef(" by the policy")),
        Default(std::move(Default)) {}

private:
  void recordInliningImpl() override {
    if (Default)
      Default->recordInlining();
    succeed(/*CalleeWasDeleted=*/false);
  }

  void recordInliningWithCalleeDeletedImpl() override {
    if (Default)
      Default->recordInliningWithCalleeDeleted();
    succeed(/*CalleeWasDeleted=*/true);
  }

  void recordUnsuccessfulInliningImpl(const InlineResult &Result) override {
    if (Default)
      Default->recordUnsuccessfulInlining(Result);
    MLInlineAdvice::recordUnsuccessfulInliningImpl(Result);
  }

  void recordUnattemptedInliningImpl() override {
    if (Default) {
      Default->recordUnattemptedInlining();
      return;
    }
    emitNotInlined(ORE, DLoc, Block, *Callee, *Caller, Reason);
  }

  void succeed(bool CalleeWasDeleted) {
    if (!Default)
      emitInlinedInto(ORE, DLoc, Block, *Callee, *Caller, /*IsMandatory=*/false,
                      [&](OptimizationRemark &Remark) { Remark << Reason; });
    if (Inlined)
      *Inlined = true;
    From.onSuccessfulInlining(*this, CalleeWasDeleted);
    Deciding.noteChange(*Caller);
  }

  MLInlineAdvisor &From;
  Decider &Deciding;
  bool *Inlined;
  StringRef Reason;
  std::unique_ptr<InlineAdvice> Default;
};

class PolicyAdvisor : public MLInlineAdvisor {
public:
  PolicyAdvisor(Module &M, ModuleAnalysisManager &MAM, const Inliner &How,
                std::unique_ptr<Decider> Deciding)
      : MLInlineAdvisor(
            M, MAM,
#if LLVM_VERSION_MAJOR >= 22
            [&](auto &) {
              return std::make_unique<FeatureBuffer>(M.getContext());
            },
#else
            std::make_unique<FeatureBuffer>(M.getContext()),
#endif
            [this](CallBase &Call) { return Default.wouldInline(Call); }),
        Default(M, FAM, How.Params, How.Context),
        Deciding(std::move(Deciding)) {
  }

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &Call) override {
    if (Deciding->leavesAlone(*Call.getCaller()) ||
        (isForcedToStop() && Deciding->guard().isProtected(Call)))
      return follow(Call, Default.getAdvice(Call));
    WasAsked = false;
    std::unique_ptr<InlineAdvice> Given = MLInlineAdvisor::getAdviceImpl(Call);
    if (WasAsked || Given->isInliningRecommended())
      return Given;
    // LLVM's ML advisor declines recursive and unreachable calls without
    // asking. Plain clang inlines some of them.
    if (!Deciding->followsHeuristicUnasked() &&
        !Deciding->guard().isProtected(Call)) {
      Deciding->noteDeclined(Call, [&] { return Default.wouldInline(Call); });
      OptimizationRemarkEmitter &Remarks = getCallerORE(Call);
      if (!Remarks.enabled())
        return Given;
      // Where the heuristic declines too, its remark says why.
      if (Default.wouldInline(Call)) {
        emitNotInlined(Remarks, Call.getDebugLoc(), Call.getParent(),
                       *Call.getCalledFunction(), *Call.getCaller(),
                       " because LLVM does not ask a policy about this call");
        return Given;
      }
    }
    Given->recordUnattemptedInlining();
    return follow(Call, Default.getAdvice(Call));
  }

  std::unique_ptr<MLInlineAdvice>
  getAdviceFromModel(CallBase &Call,
                     OptimizationRemarkEmitter &Remarks) override {
    WasAsked = true;
    std::unique_ptr<InlineAdvice> Taken;
    if (!Deciding->hasPolicy())
      Taken = Default.getAdvice(Call);
    Decider::Decision Made = Deciding->decide(
        Call, static_cast<FeatureBuffer &>(*ModelRunner).observation(), [&] {
          return Taken ? Taken->isInliningRecommended()
                       : Default.wouldInline(Call);
        });
    return std::make_unique<Advice>(*this, *Deciding, Call, Remarks, Made,
                                    std::move(Taken));
  }

  std::unique_ptr<MLInlineAdvice>
  getMandatoryAdviceImpl(CallBase &Call) override {
    Deciding->noteMandatory(Call);
    return std::make_unique<Advice>(
        *this, *Deciding, Call, getCallerORE(Call),
        Decider::Decision{true, nullptr},
        Default.getAdvice(Call, /*MandatoryOnly=*/true));
  }

  /// Takes the heuristic's advice, and tracks what it does to the features.
  /// They count only reachable code.
  std::unique_ptr<InlineAdvice> follow(CallBase &Call,
                                       std::unique_ptr<InlineAdvice> Taken) {
    bool Wish = Taken->isInliningRecommended();
    if (Deciding->confirm(Call, Wish) != Wish) {
      Taken->recordUnattemptedInlining();
      emitNotInlined(getCallerORE(Call), Call.getDebugLoc(), Call.getParent(),
                     *Call.getCalledFunction(), *Call.getCaller(), ByGuard);
      return std::make_unique<InlineAdvice>(this, Call, getCallerORE(Call),
                                            false);
    }
    if (!Wish || isForcedToStop() ||
        !FAM.getResult<DominatorTreeAnalysis>(*Call.getCaller())
             .isReachableFromEntry(Call.getParent()))
      return Taken;
    return std::make_unique<Advice>(*this, *Deciding, Call, getCallerORE(Call),
                                    Decider::Decision{true, nullptr},
                                    std::move(Taken));
  }

  Heuristic Default;
  std::unique_ptr<Decider> Deciding;
  bool WasAsked = false;
};

/// For a module that is compiled for speed: it has records, but no decisions.
class IdleAdvisor : public DefaultInlineAdvisor {
public:
  IdleAdvisor(Module &M, FunctionAnalysisManager &FAM, const Inliner &How,
              std::unique_ptr<Decider> Deciding)
      : DefaultInlineAdvisor(M, FAM, How.Params, How.Context),
        Deciding(std::move(Deciding)) {}

private:
  std::unique_ptr<Decider> Deciding;
};

} // namespace

/// LLVM silently stops inlining once a module's IR has doubled. It counts the
/// dead bodies of templates too, so good decisions reach that limit in C++.
static void raiseGrowthLimit() {
  constexpr StringLiteral Name = "ml-advisor-size-increase-threshold";
  cl::Option *Limit = cl::getRegisteredOptions().lookup(Name);
  if (Limit && !Limit->getNumOccurrences())
    Limit->addOccurrence(0, Name, "10");
}

std::unique_ptr<InlineAdvisor> makeAdvisor(Module &M,
                                           ModuleAnalysisManager &MAM,
                                           const Inliner &How,
                                           std::unique_ptr<Decider> Deciding) {
  if (!hasSizeOptimizedCode(M))
    return std::make_unique<IdleAdvisor>(
        M, MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager(),
        How, std::move(Deciding));
  static std::once_flag Raised;
  std::call_once(Raised, raiseGrowthLimit);
  return std::make_unique<PolicyAdvisor>(M, MAM, How, std::move(Deciding));
}

} // namespace compiler_rl
