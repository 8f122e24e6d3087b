#include "Trial.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Scalar/DCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace compiler_rl {

// In instructions. A trial takes time in proportion to both functions.
constexpr int64_t LargestCaller = 250;
constexpr int64_t LargestCallee = 60;
constexpr int64_t LargestGenerated = 300;

namespace {

/// A function's copy, which has to be in the module for passes to run on it.
class ScratchCopy {
public:
  ScratchCopy(Function &Original, FunctionAnalysisManager &FAM)
      : FAM(FAM), Copy(*Function::Create(
                      Original.getFunctionType(), GlobalValue::ExternalLinkage,
                      Original.getAddressSpace(), "", Original.getParent())) {
    Copy.copyAttributesFrom(&Original);
    for (auto [Old, New] : zip(Original.args(), Copy.args()))
      Map[&Old] = &New;
    // CloneFunction would copy the debug information too, at great cost.
    SmallVector<BasicBlock *> Blocks;
    for (BasicBlock &Block : Original)
      Map[&Block] =
          Blocks.emplace_back(CloneBasicBlock(&Block, Map, "", &Copy));
    remapInstructionsInBlocks(Blocks, Map);
    stripDebugInfo(Copy);
  }
  ScratchCopy(const ScratchCopy &) = delete;
  ScratchCopy &operator=(const ScratchCopy &) = delete;

  /// Also removes the intrinsics that were declared for the copy's sake.
  ~ScratchCopy() {
    Module &M = *Copy.getParent();
    FAM.clear(Copy, "");
    Copy.dropAllReferences();
    while (&M.getFunctionList().back() != &Copy)
      M.getFunctionList().back().eraseFromParent();
    Copy.eraseFromParent();
  }

  bool inlineCall(CallBase &InOriginal) {
    InlineFunctionInfo Info;
    Info.UpdateProfile = false;
    auto &Call = *cast<CallBase>(static_cast<Value *>(Map[&InOriginal]));
    Map.clear();
    bool Succeeded = InlineFunction(Call, Info).isSuccess();
    stripDebugInfo(Copy);
    return Succeeded;
  }

  /// InstCombine is left out: it is slow, and it changes the module's globals.
  Estimates simplified() {
    Map.clear();
    run(SROAPass(SROAOptions::ModifyCFG));
    run(EarlyCSEPass());
    run(SimplifyCFGPass());
    run(DCEPass());
    Shape Left(Copy);
    return {Left.Bytes, Left.Fitted.bytes(), Left.Calls, Left.Allocas};
  }

private:
  template <typename Pass> void run(Pass Each) {
    FAM.invalidate(Copy, Each.run(Copy, FAM));
  }

  FunctionAnalysisManager &FAM;
  Function &Copy;
  ValueToValueMapTy Map;
};

} // namespace

std::optional<Estimates> tryInlining(CallBase &Call,
                                     FunctionAnalysisManager &FAM) {
  Function &Caller = *Call.getCaller();
  Shape &Host = FAM.getResult<ShapeAnalysis>(Caller);
  const Shape &Body = FAM.getResult<ShapeAnalysis>(*Call.getCalledFunction());
  // Inlining a call by value may raise the alignment of a global.
  if (Host.Instructions > LargestCaller || Body.Instructions > LargestCallee ||
      Host.HasBlockAddress || Call.hasByValArgument())
    return std::nullopt;
  if (!Host.Simplified)
    Host.Simplified = ScratchCopy(Caller, FAM).simplified();
  Estimates Before = *Host.Simplified;
  ScratchCopy Copy(Caller, FAM);
  if (!Copy.inlineCall(Call))
    return std::nullopt;
  Estimates After = Copy.simplified();
  return {{After.Bytes - Before.Bytes, After.FittedBytes - Before.FittedBytes,
           After.Calls - Before.Calls, After.Allocas - Before.Allocas}};
}

/// The main steps that follow the inliner in every pipeline.
static void simplify(Function &F, PassBuilder &Builder,
                     FunctionAnalysisManager &FAM) {
  FunctionPassManager Passes;
  cantFail(Builder.parsePassPipeline(
      Passes,
      "sroa,instcombine<no-verify-fixpoint>,jump-threading,"
      "simplifycfg,tailcallelim,gvn,dse,instcombine<no-verify-fixpoint>,"
      "simplifycfg<hoist-common-insts;sink-common-insts>"));
  Passes.run(F, FAM);
}

static std::optional<int64_t> generate(Generator &Backend, const Function &F,
                                       const CallBase *Inlined = nullptr) {
  std::optional<Specimen> Taken = Specimen::of(F, Inlined);
  return Taken ? Backend.bytes(*Taken, simplify) : std::nullopt;
}

std::optional<int64_t> generatedBytes(Function &F, Generator &Backend,
                                      FunctionAnalysisManager &FAM) {
  Shape &Own = FAM.getResult<ShapeAnalysis>(F);
  if (Own.Instructions > LargestGenerated)
    return std::nullopt;
  if (!Own.Generated)
    Own.Generated = generate(Backend, F);
  return *Own.Generated;
}

std::optional<int64_t> generatedGrowth(CallBase &Call, Generator &Backend,
                                       FunctionAnalysisManager &FAM) {
  auto Before = generatedBytes(*Call.getCaller(), Backend, FAM);
  if (!Before)
    return std::nullopt;
  auto After = generate(Backend, *Call.getCaller(), &Call);
  return After ? std::optional(*After - *Before) : std::nullopt;
}

} // namespace compiler_rl
