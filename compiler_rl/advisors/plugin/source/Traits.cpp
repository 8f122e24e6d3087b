#include "Traits.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_rl {

StringRef ownSection(const Function &F) {
  StringRef Name = F.getSection();
  // Clang puts C++ initialisers there by itself, as a hint for locality.
  if (Name == ".text.startup" || Name.starts_with("__TEXT,__StaticInit"))
    return "";
  return Name;
}

bool isSpecial(const Function &F) {
  return !F.hasOptSize() || F.hasFnAttribute(Attribute::Naked) ||
         F.hasFnAttribute("interrupt") || F.hasFnAttribute("signal") ||
         is_contained({CallingConv::X86_INTR, CallingConv::MSP430_INTR,
                       CallingConv::M68k_INTR},
                      F.getCallingConv());
}

bool canBeInterposed(const Function &F, ThinOrFullLTOPhase Phase) {
  const Module &M = *F.getParent();
  if (F.isDSOLocal() || !Triple(M.getTargetTriple()).isOSBinFormatELF())
    return false;
  // ThinLTO's imports do not tell what their linkage was.
  bool MayBeImport = Phase == ThinOrFullLTOPhase::ThinLTOPostLink &&
                     F.hasAvailableExternallyLinkage() &&
                     M.getPICLevel() != PICLevel::NotPIC &&
                     M.getPIELevel() == PIELevel::Default;
  return F.hasExternalLinkage() || MayBeImport;
}

} // namespace compiler_rl
