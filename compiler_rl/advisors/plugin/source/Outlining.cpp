#include "Outlining.h"
#include "Names.h"
#include "Traits.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_rl {

/// No plain build runs the outliner for x86, and it lacks the checks that it
/// has for other targets.
static bool isOutlinerForced(const Module &M) {
  const cl::Option *Forcing =
      cl::getRegisteredOptions().lookup("enable-machine-outliner");
  return Forcing && Forcing->getNumOccurrences() &&
         Triple(M.getTargetTriple()).isX86();
}

void restrictOutlining(Module &M, const Settings &Config) {
  bool IsForced = isOutlinerForced(M);
  if (!IsForced && !Config.hasPolicy())
    return; // This is the plain build.
  bool HasLandingPads = M.getModuleFlag("cf-protection-branch") ||
                        M.getModuleFlag("cf-protection-return");
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    if (matchesAny(Config.Placed, symbolOf(F)) ||
        (IsForced &&
         (HasLandingPads || isSpecial(F) || !ownSection(F).empty())))
      F.addFnAttr("nooutline");
  }
}

} // namespace compiler_rl
