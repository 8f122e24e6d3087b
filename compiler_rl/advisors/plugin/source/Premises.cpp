#include "Premises.h"
#include "Names.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace compiler_rl {

/// Stands for an array of variable length.
constexpr int64_t UnknownStackBytes = 1 << 20;

void Premise::widen(const Premise &Other) {
  Uses = std::max(Uses, Other.Uses);
  Instructions = std::max(Instructions, Other.Instructions);
  StackBytes = std::max(StackBytes, Other.StackBytes);
}

bool Premise::holdsFor(const Premise &Now) const {
  return Now.Uses <= Uses && Now.StackBytes <= StackBytes &&
         Now.Instructions <= Instructions + Instructions / 4 + 4;
}

static Premise measurePremise(const Function &F) {
  Premise Result;
  // A compile from source has dead constants that one from bitcode lacks.
  Result.Uses = count_if(F.users(), [](const User *Each) {
    const auto *Holder = dyn_cast<Constant>(Each);
    return !Holder || isa<GlobalValue>(Holder) || Holder->isConstantUsed();
  });
  for (const Instruction &I : instructions(F)) {
    Result.Instructions += !I.isDebugOrPseudoInst();
    if (const auto *Alloca = dyn_cast<AllocaInst>(&I)) {
      auto Size = Alloca->getAllocationSize(F.getDataLayout());
      Result.StackBytes += Size ? static_cast<int64_t>(Size->getKnownMinValue())
                                : UnknownStackBytes;
    }
  }
  return Result;
}

StringMap<Premise> measurePremises(const Module &M) {
  StringMap<Premise> Result;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Result[symbolOf(F)] = measurePremise(F);
  return Result;
}

} // namespace compiler_rl
