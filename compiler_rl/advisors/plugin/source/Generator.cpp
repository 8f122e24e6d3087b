#include "Generator.h"
#include "Diagnostics.h"
#include "Override.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Object/ObjectFile.h"
#include <list>

using namespace llvm;

namespace compiler_rl {

/// The link shortens nearly every call on RISC-V by at least this.
constexpr int64_t RelaxedBytes = 4;

Generator::Generator(TargetMachine *Machine)
    : Machine(Machine), Builder(Machine) {
  // Otherwise it depends on whether another thread has requested it yet.
  if (Machine->getTargetTriple().isX86())
    Machine->setMachineOutliner(false);
}

std::unique_ptr<Generator> Generator::create(const Function &First) {
  const Module &M = *First.getParent();
  Triple Kind(M.getTargetTriple());
  if (!Kind.isOSBinFormatELF() ||
      !(Kind.getArch() == Triple::x86_64 || Kind.isARM() || Kind.isThumb() ||
        Kind.isAArch64() || Kind.isRISCV()))
    return nullptr;
  std::string Problem;
  const Target *Found = TargetRegistry::lookupTarget("", Kind, Problem);
  if (!Found)
    return nullptr;
  // Each function names its own features, but RISC-V checks the module's ABI
  // against these.
  TargetOptions Options;
  if (const auto *Abi = cast_or_null<MDString>(M.getModuleFlag("target-abi")))
    Options.MCOptions.ABIName = Abi->getString();
  return std::unique_ptr<Generator>(new Generator(Found->createTargetMachine(
      M.getTargetTriple(),
      First.getFnAttribute("target-cpu").getValueAsString(),
      First.getFnAttribute("target-features").getValueAsString(), Options,
      M.getPICLevel() == PICLevel::NotPIC ? Reloc::Static : Reloc::PIC_)));
}

/// False if the target cannot write objects.
static bool addBackend(legacy::PassManager &Passes, TargetMachine &Machine,
                       raw_pwrite_stream &Out) {
  // A policy for the allocator must only hear of the real build.
  std::list<Override> Advisors;
  for (StringRef Name :
       {"regalloc-enable-advisor", "regalloc-enable-priority-advisor"})
    if (cl::Option *Mode = cl::getRegisteredOptions().lookup(Name);
        Mode && Mode->getNumOccurrences())
      Advisors.emplace_back(*Mode, "default");
  return !Machine.addPassesToEmitFile(Passes, Out, nullptr,
                                      CodeGenFileType::ObjectFile);
}

std::optional<int64_t> Generator::bytes(const Specimen &Of,
                                        Preparation Prepare) {
  LLVMContext Context;
  Context.setDiscardValueNames(true);
  Context.setDiagnosticHandler(std::make_unique<IgnoreDiagnostics>());
  Function *F = Of.load(Context);
  if (!F)
    return std::nullopt;
  {
    LoopAnalysisManager Loops;
    FunctionAnalysisManager Functions;
    CGSCCAnalysisManager Components;
    ModuleAnalysisManager Modules;
    Builder.registerLoopAnalyses(Loops);
    Builder.registerFunctionAnalyses(Functions);
    Builder.crossRegisterProxies(Loops, Functions, Components, Modules);
    Prepare(*F, Builder, Functions);
  }
  SmallString<0> Object;
  raw_svector_ostream Out(Object);
  // Not shared between trials: RISC-V's passes corrupt memory in a second run.
  legacy::PassManager Passes;
  if (!addBackend(Passes, *Machine, Out))
    return std::nullopt;
  Passes.run(*F->getParent());
  return Context.getDiagHandlerPtr()->HasErrors ? std::nullopt
                                                : measure(Object);
}

std::optional<int64_t> Generator::measure(StringRef Object) const {
  auto File = expectedToStdOptional(
      object::ObjectFile::createELFObjectFile({Object, ""}));
  if (!File)
    return std::nullopt;
  uint64_t Bytes = 0;
  for (const object::SectionRef &Section : (*File)->sections()) {
    StringRef Name = cantFail(Section.getName());
    // The link shares most of Arm's index, and the first record of DWARF's.
    if (Section.isBerkeleyText() && !Name.starts_with(".ARM.exidx"))
      Bytes += Section.getSize();
    if (Name == ".eh_frame" && Section.getSize() && (*File)->isLittleEndian())
      Bytes -=
          4 + support::endian::read32le(cantFail(Section.getContents()).data());
    if (Machine->getTargetTriple().isRISCV())
      for (const object::RelocationRef &Each : Section.relocations())
        Bytes -= Each.getType() == ELF::R_RISCV_CALL_PLT ? RelaxedBytes : 0;
  }
  return static_cast<int64_t>(Bytes);
}

} // namespace compiler_rl
