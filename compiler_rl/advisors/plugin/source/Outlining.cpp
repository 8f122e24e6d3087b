#include "Outlining.h"
#include "Names.h"
#include "Traits.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/TargetParser/Triple.h"
#include <atomic>
#include <mutex>

using namespace llvm;

namespace compiler_rl {

constexpr StringLiteral OutlinerOption = "enable-machine-outliner";
static std::atomic<bool> IsRequested = false;
static thread_local bool IsUnsuited = false;

/// An outlined function would return without the thunk, and with the outliner
/// in its pipeline the back end crashes on a thunk that it makes itself.
static bool needsThunks(const Function &F) {
  StringRef Features = F.getFnAttribute("target-features").getValueAsString();
  return F.hasFnAttribute(Attribute::FnRetThunkExtern) ||
         Features.contains("+retpoline") || Features.contains("+lvi-");
}

/// Such code finds its data from a label in its own function, which an outlined
/// function lacks.
static bool hasBaseLabels(const Module &M) {
  return M.getCodeModel() == CodeModel::Large &&
         M.getPICLevel() != PICLevel::NotPIC;
}

static bool suitsOutliner(const Module &M) {
  return Triple(M.getTargetTriple()).getArch() == Triple::x86_64 &&
         Triple(M.getTargetTriple()).isOSBinFormatELF() && !hasBaseLabels(M) &&
         none_of(M, needsThunks);
}

void requestOutlining(Module &M,
                      function_ref<bool(const Function &)> IsSpared) {
  IsUnsuited = !suitsOutliner(M);
  if (IsUnsuited)
    return;
  static std::once_flag Once;
  std::call_once(Once, [] {
    cl::Option *Forcing = cl::getRegisteredOptions().lookup(OutlinerOption);
    if (Forcing && !Forcing->getNumOccurrences())
      IsRequested = !Forcing->addOccurrence(0, OutlinerOption, "always");
  });
  for (Function &F : M)
    if (IsRequested && !F.isDeclaration() && IsSpared(F))
      F.addFnAttr("nooutline");
}

bool refusesOutliner() { return IsUnsuited; }

std::optional<StringRef> outliningThreshold(const Module &M) {
  if (!IsRequested || !suitsOutliner(M))
    return std::nullopt;
  // An outlined function needs unwind data if its callers do.
  return any_of(M,
                [](const Function &F) {
                  return !F.isDeclaration() && F.needsUnwindTableEntry();
                })
             ? "16"
             : "4";
}

/// No plain build runs the outliner for x86, and it lacks the checks that it
/// has for other targets.
static bool isOutlinerForced(const Module &M) {
  const cl::Option *Forcing = cl::getRegisteredOptions().lookup(OutlinerOption);
  return Forcing && Forcing->getNumOccurrences() &&
         Triple(M.getTargetTriple()).isX86();
}

void restrictOutlining(Module &M, const Settings &Config) {
  bool IsForced = isOutlinerForced(M);
  if (!IsForced && !Config.hasPolicy() && !Config.Choosing)
    return; // This is the plain build.
  bool HasLandingPads = M.getModuleFlag("cf-protection-branch") ||
                        M.getModuleFlag("cf-protection-return");
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    if (matchesAny(Config.Placed, symbolOf(F)) ||
        (Triple(M.getTargetTriple()).isX86() && needsThunks(F)) ||
        (IsForced && (HasLandingPads || hasBaseLabels(M) || isSpecial(F) ||
                      !ownSection(F).empty())))
      F.addFnAttr("nooutline");
  }
}

} // namespace compiler_rl
