#include "Guard.h"
#include "Masks.h"
#include "Names.h"
#include "Traits.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace compiler_rl {

static bool mayBeInlined(const Function &F) {
  return !F.isDeclaration() && !F.hasFnAttribute(Attribute::NoInline);
}

/// Whether \p F has a call that is indirect, or whose callee passes \p Test.
static bool mayCall(const Function &F,
                    function_ref<bool(const Function &)> Test) {
  return any_of(instructions(F), [&](const Instruction &I) {
    const auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || Call->isInlineAsm())
      return false;
    return !Call->getCalledFunction() || Test(*Call->getCalledFunction());
  });
}

void Guard::prepare(const Module &M, const Settings &Config,
                    ThinOrFullLTOPhase Phase) {
  Callees = findMaskFunctions(M, isBeforeLink(Phase));
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    bool IsPinned = isSpecial(F) || Config.excludes(F);
    if (IsPinned)
      Callers.insert(F.getName());
    if (IsPinned || canBeInterposed(F, Phase))
      Callees.insert(F.getName());
  }
  protectWhatSpeedInlines(M);
  if (Config.hasPolicy() &&
      any_of(M, [&](const Function &F) { return canMeetProtectedCall(F); }))
    Default.keep(M);
}

void Guard::protectWhatSpeedInlines(const Module &M) {
  StringSet<> ForSpeed;
  for (const Function &F : M)
    if (!F.hasOptSize() && !F.hasOptNone() && mayCall(F, mayBeInlined))
      ForSpeed.insert(symbolOf(F));
  if (ForSpeed.empty())
    return;
  Default.keep(M);
  for (const Function &F : M)
    if (any_of(Default.hostsOf(symbolOf(F)).keys(),
               [&](StringRef Host) { return ForSpeed.contains(Host); }))
      Callers.insert(F.getName());
}

bool Guard::canMeetProtectedCall(const Function &F) const {
  bool HasSection = !ownSection(F).empty();
  if ((HasSection || Callees.contains(F.getName())) && mayBeInlined(F) &&
      !F.use_empty())
    return true;
  return (HasSection || Callers.contains(F.getName())) && !F.hasOptNone() &&
         mayCall(F, mayBeInlined);
}

bool Guard::isProtected(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  return !ownSection(Caller).empty() || !ownSection(Callee).empty() ||
         Callers.contains(Caller.getName()) ||
         Callees.contains(Callee.getName());
}

bool Guard::answer(const CallBase &Call, bool OfHeuristic) {
  StringRef Caller = symbolOf(*Call.getCaller());
  StringRef Callee = symbolOf(*Call.getCalledFunction());
  size_t Occurrence = Answered[Caller][Callee]++;
  if (!isActive() || Made.isUndisturbed(Call))
    return OfHeuristic;
  return Default.inlines(Caller, Callee, Occurrence);
}

bool Guard::permits(const CallBase &Call) {
  return !isActive() || Made.isUndisturbed(Call) ||
         Default.hostsOf(symbolOf(*Call.getCalledFunction()))
             .contains(symbolOf(*Call.getCaller()));
}

} // namespace compiler_rl
