#include "Profile.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/ProfDataUtils.h"

using namespace llvm;

namespace compiler_rl {

static uint64_t highestCount(const Function &F) {
  auto Entries = F.getEntryCount();
#if LLVM_VERSION_MAJOR >= 23
  uint64_t Highest = Entries.value_or(0);
#else
  uint64_t Highest = Entries ? Entries->getCount() : 0;
#endif
  for (const Instruction &I : instructions(F))
    if (SmallVector<uint32_t> Weights; extractBranchWeights(I, Weights))
      if (!hasBranchWeightOrigin(I)) // Those of __builtin_expect are made up.
        for (uint64_t Weight : Weights)
          Highest = std::max(Highest, Weight);
  return Highest;
}

StringSet<> findHotFunctions(const Module &M) {
  StringSet<> Hot;
  ProfileSummaryInfo Summary(M);
  for (const Function &F : M)
    if (!F.isDeclaration() && Summary.isHotCount(highestCount(F)))
      Hot.insert(F.getName());
  return Hot;
}

} // namespace compiler_rl
