#include "Departures.h"
#include "Names.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace compiler_rl {

bool Departures::isUndisturbed(const CallBase &Call) const {
  const Function &Callee = *Call.getCalledFunction();
  // The heuristic counts the calls of a local function, wherever they are.
  return Touched.empty() ||
         (!Callee.hasLocalLinkage() && !Touched.contains(Callee.getName()) &&
          !Touched.contains(Call.getCaller()->getName()));
}

void Departures::notePlain(const CallBase &Call, bool Answer) {
  if (Answer && Touched.contains(Call.getCalledFunction()->getName()))
    Touched.insert(Call.getCaller()->getName());
}

void Departures::note(const CallBase &Call, bool Answer, bool OfHeuristic,
                      bool WasShared) {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  // The last call of a local function has a bonus.
  bool BecameLast = WasShared && Recounted.contains(Callee.getName()) &&
                    Callee.hasOneLiveUse();
  if (Answer == OfHeuristic && !Touched.contains(Callee.getName()) &&
      !(Answer && (BecameLast || Touched.contains(Caller.getName()))))
    return;
  Sites.emplace(symbolOf(Caller), symbolOf(Callee), Answer);
  if (Touched.insert(Caller.getName()).second)
    recountCalleesOf(Caller);
  if (Answer)
    recountCalleesOf(Callee);
}

void Departures::recountCalleesOf(const Function &F) {
  for (const Instruction &I : instructions(F))
    if (const auto *Call = dyn_cast<CallBase>(&I))
      if (const Function *Callee = Call->getCalledFunction();
          Callee && Callee->hasLocalLinkage())
        Recounted.insert(Callee->getName());
}

} // namespace compiler_rl
