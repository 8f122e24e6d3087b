#include "Survey.h"
#include "Names.h"
#include "Shape.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_rl {
namespace {

struct Census {
#define FUNCTION_FEATURE(Name) int64_t Name = 0;
#include "Survey.def"

  void add(const Loop &Each) {
    ++loops;
    loop_depth = std::max<int64_t>(loop_depth, Each.getLoopDepth());
    loops_tested_first += Each.isLoopExiting(Each.getHeader()) &&
                          !Each.isLoopLatch(Each.getHeader());
    loop_variables +=
        static_cast<int64_t>(range_size(Each.getHeader()->phis()));
  }

  void add(const BasicBlock &Block, bool IsInLoop) {
    ++blocks;
    const Instruction *End = Block.getTerminator();
    dead_ends += isa<UnreachableInst>(End);
    if (const auto *Switch = dyn_cast<SwitchInst>(End))
      switch_cases += Switch->getNumCases();
    else
      for (unsigned Edge = 0; Edge < End->getNumSuccessors(); ++Edge)
        critical_edges += isCriticalEdge(End, Edge);
    int64_t Length = 0;
    for (const Instruction &I : Block)
      if (estimateBytes(I) || isa<GetElementPtrInst>(I)) {
        ++Length;
        add(I, IsInLoop);
      }
    longest_block = std::max(longest_block, Length);
    loop_instructions += IsInLoop ? Length : 0;
  }

  void add(const Instruction &I, bool IsInLoop) {
    phis += isa<PHINode>(I);
    selects += isa<SelectInst>(I);
    memory_accesses += isa<LoadInst, StoreInst>(I);
    floats += I.getType()->isFPOrFPVectorTy();
    if (I.isUsedOutsideOfBlock(I.getParent())) {
      ++far_values;
      far_addresses += isa<GetElementPtrInst>(I);
      far_comparisons += isa<CmpInst>(I);
    }
    const auto *Call = dyn_cast<CallBase>(&I);
    loop_calls += IsInLoop && Call && !isa<IntrinsicInst>(I);
    if (const auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
      loop_indexings += IsInLoop && !Address->hasAllConstantIndices();
      globals += isa<Constant>(Address->getPointerOperand());
      return;
    }
    for (const Use &Operand : I.operands()) {
      if (!isa<Constant>(Operand) || (Call && Call->isCallee(&Operand)))
        continue;
      const auto *Number = dyn_cast<ConstantInt>(Operand);
      bool IsSmall = !Number || Number->getValue().isSignedIntN(8);
      ++(isa<GlobalValue, ConstantExpr>(Operand) ? globals
         : IsSmall                               ? small_constants
                                                 : large_constants);
      constant_phi_inputs += isa<PHINode>(I);
      loop_constants += IsInLoop;
    }
  }
};

} // namespace

std::vector<std::string> surveyedFeatures() {
  return {
#define FUNCTION_FEATURE(Name) #Name,
#include "Survey.def"
#define PART(Name, ...) std::string("part_") + #Name,
#include "SizeModel.def"
  };
}

std::vector<int64_t> survey(Function &F) {
  Triple Target(F.getParent()->getTargetTriple());
  Shape Whole(F);
  Census Seen;
  Seen.x86 = Target.isX86();
  Seen.arm = Target.isARM() || Target.isThumb();
  Seen.aarch64 = Target.isAArch64();
  Seen.riscv = Target.isRISCV();
  Seen.minsize = F.hasMinSize();
  Seen.has_unwind_data = F.needsUnwindTableEntry();
  Seen.arguments = static_cast<int64_t>(F.arg_size());
  Seen.bytes = Whole.Bytes;
  Seen.calls = Whole.Calls;
  Seen.allocas = Whole.Allocas;
  Seen.landing_pads = Whole.LandingPads;
  DominatorTree Dominators(F);
  LoopInfo Loops(Dominators);
  for (const Loop *Each : Loops.getLoopsInPreorder())
    Seen.add(*Each);
  for (const BasicBlock &Block : F)
    Seen.add(Block, Loops.getLoopFor(&Block));
  return {
#define FUNCTION_FEATURE(Name) Seen.Name,
#include "Survey.def"
#define PART(Name, ...) Whole.Fitted.Name,
#include "SizeModel.def"
  };
}

Error writeSurvey(StringRef Folder, ArrayRef<Function *> Functions) {
  json::Array Rows;
  for (Function *F : Functions)
    Rows.push_back(json::Array{validText(sourceName(symbolOf(*F))),
                               json::Array(survey(*F))});
  json::Value Whole = json::Object{{"features", surveyedFeatures()},
                                   {"functions", std::move(Rows)}};
  SmallString<256> Name, Path(Folder);
  sys::fs::createUniquePath("%%%%%%%%%%%%%%%%.json", Name, false);
  sys::path::append(Path, Name);
  return writeToOutput(Path, [&](raw_ostream &OS) {
    OS << Whole;
    return Error::success();
  });
}

} // namespace compiler_rl
