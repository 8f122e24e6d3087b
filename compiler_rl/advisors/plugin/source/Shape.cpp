#include "Shape.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace compiler_rl {

bool isRealCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

static int64_t callBytes(const CallBase &Call) {
  if (const auto *Intrinsic = dyn_cast<IntrinsicInst>(&Call))
    if (!isRealCall(Call))
      return Intrinsic->isAssumeLikeIntrinsic() ? 0 : 4;
  // An invoke also has a row in its function's table of call sites.
  int64_t Bytes = isa<InvokeInst>(Call) ? 9 : 5;
  for (const Value *Argument : Call.args())
    Bytes += isa<Constant, AllocaInst, GetElementPtrInst>(Argument) ? 4 : 2;
  return Bytes;
}

int64_t estimateBytes(const Instruction &I) {
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return callBytes(*Call);
  switch (I.getOpcode()) {
  case Instruction::Alloca:
  case Instruction::BitCast:
  case Instruction::ExtractValue:
  case Instruction::Freeze:
  case Instruction::InsertValue:
  case Instruction::IntToPtr:
  case Instruction::PtrToInt:
  case Instruction::Trunc:
  case Instruction::Unreachable:
    return 0;
  case Instruction::GetElementPtr:
    return cast<GetElementPtrInst>(I).hasAllConstantIndices() ? 0 : 3;
  case Instruction::PHI:
    return I.getNumOperands();
#if LLVM_VERSION_MAJOR >= 23
  case Instruction::UncondBr:
  case Instruction::CondBr:
#else
  case Instruction::Br:
#endif
    return I.getNumSuccessors();
  case Instruction::Switch:
    return 2 + 5 * int64_t{cast<SwitchInst>(I).getNumCases()};
  case Instruction::Ret:
  case Instruction::SExt:
  case Instruction::ZExt:
    return 1;
  case Instruction::Load:
  case Instruction::Store:
    return 4;
  case Instruction::Resume:
    return 8;
  case Instruction::Select:
    return 6;
  default:
    return 3;
  }
}

Shape::Shape(const Function &F) : Fitted(F) {
  for (const BasicBlock &Block : F) {
    HasBlockAddress |= Block.hasAddressTaken();
    LandingPads += Block.isEHPad();
    for (const Instruction &I : Block) {
      // A build with -g must get the same decisions.
      if (I.isDebugOrPseudoInst())
        continue;
      ++Instructions;
      Bytes += estimateBytes(I);
      Calls += isRealCall(I);
      ThrowingCalls += isa<CallInst>(I) && I.mayThrow();
      Allocas += isa<AllocaInst>(I);
    }
  }
}

} // namespace compiler_rl
