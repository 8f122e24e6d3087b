#include "Guard.h"
#include "Names.h"

using namespace llvm;

namespace compiler_rl {

static StringRef ownSection(const Function &F) {
  StringRef Name = F.getSection();
  // Clang puts C++ initialisers there by itself, as a hint for locality.
  if (Name == ".text.startup" || Name.starts_with("__TEXT,__StaticInit"))
    return "";
  return Name;
}

Error Guard::prepare(const Module &M, ArrayRef<std::string> Exclude,
                     const Inliner &How) {
  bool HasSections = false;
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    HasSections |= !ownSection(F).empty();
    if (matchesAny(Exclude, symbolOf(F)))
      Excluded.insert(F.getName());
  }
  if (!HasSections && Excluded.empty())
    return Error::success();
  return DefaultBuild::run(M, How).moveInto(Default);
}

bool Guard::isProtected(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  return ownSection(Caller) != ownSection(Callee) ||
         (!Excluded.empty() && (Excluded.contains(Caller.getName()) ||
                                Excluded.contains(Callee.getName())));
}

bool Guard::answer(const CallBase &Call) {
  return Default.next(symbolOf(*Call.getCaller()),
                      symbolOf(*Call.getCalledFunction()));
}

} // namespace compiler_rl
