// Each optional pass of the back end asks the context's gate whether it may run
// on a function. So the gate can skip passes, and it learns when the back end
// turns to another function, whose options it then sets.

#include "Backend.h"

#if __has_include("llvm/CodeGen/RegAllocPriorityAdvisor.h")

#include "Diagnostics.h"
#include "Masks.h"
#include "Outlining.h"
#include "Override.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/InitializePasses.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include <list>
#include <mutex>

using namespace llvm;

namespace compiler_rl {
namespace {

class Gate : public OptPassGate {
public:
  /// The passes that an option had left out for all functions, and that are now
  /// in the pipeline because some function is to have them.
  static inline Recipe::Verdicts Revived;
  static inline bool SetsOptions = false;
  static inline thread_local const Gate *Active = nullptr;

  Gate(Module &M, const Recipes &All)
      : Context(M.getContext()), Usual(Context.getOptPassGate()) {
    // Options are global, so ThinLTO's jobs take turns at generating code.
    static std::mutex Turns;
    std::optional<StringRef> Threshold = outliningThreshold(M);
    if (SetsOptions || Threshold)
      Turn = std::unique_lock(Turns);
    cl::Option *Least =
        cl::getRegisteredOptions().lookup("outliner-benefit-threshold");
    if (Threshold && Least && !Least->getNumOccurrences())
      ForModule.emplace(*Least, *Threshold);
    for (const Function &F : M) {
      if (F.isDeclaration())
        continue;
      if (const Recipe *Undoing = All.exemptionOf(F))
        ByName[F.getName()].push_back(Undoing);
      if (const Recipe *Own = All.of(F);
          Own && Own->steersBackend() && !hasMaskArithmetic(F))
        ByName[F.getName()].push_back(Own);
    }
    Context.setOptPassGate(*this);
    Active = this;
  }
  Gate(const Gate &) = delete;
  Gate &operator=(const Gate &) = delete;

  ~Gate() override {
    enter("");
    Context.setOptPassGate(Usual);
    Active = nullptr;
  }

  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef Pass, StringRef Unit) const override {
    if (StringRef Name = Unit; Name.consume_front("function ("))
      enter(Name.drop_back());
    else if (!Unit.starts_with("loop"))
      enter("");
    for (const auto &[Name, Runs] : reverse(Verdicts))
      if (isCalled(Name, Pass))
        return Runs;
    return !Usual.isEnabled() || Usual.shouldRunPass(Pass, Unit);
  }

  void enter(StringRef Name) const {
    if (Name == Current)
      return;
    Current = Name.str();
    while (!Overrides.empty())
      Overrides.pop_back();
    Verdicts = Revived;
    for (const Recipe *Each : ByName.lookup(Name)) {
      append_range(Verdicts, Each->Runs);
      for (const auto &[Option, Value] : Each->Options)
        Overrides.emplace_back(*cl::getRegisteredOptions().lookup(Option),
                               Value);
    }
  }

private:
  /// Some passes give the gate their description in place of their name.
  static bool isCalled(StringRef Name, StringRef Given) {
    const PassInfo *Entry = PassRegistry::getPassRegistry()->getPassInfo(Name);
    return Name == Given || (Entry && Entry->getPassName() == Given);
  }

  LLVMContext &Context;
  OptPassGate &Usual;
  std::unique_lock<std::mutex> Turn;
  std::optional<Override> ForModule;
  StringMap<SmallVector<const Recipe *, 2>> ByName;
  mutable std::string Current;
  mutable Recipe::Verdicts Verdicts;
  mutable std::list<Override> Overrides;
};

/// A loop pass does not tell the gate its function. This analysis comes first.
struct AnnouncingEvolution : ScalarEvolutionWrapperPass {
  bool runOnFunction(Function &F) override {
    if (Gate::Active)
      Gate::Active->enter(F.getName());
    return ScalarEvolutionWrapperPass::runOnFunction(F);
  }

  static Pass *create() { return new AnnouncingEvolution; }
};

} // namespace

static void revive(StringRef Pass) {
  StringRef Disabling = StringSwitch<StringRef>(Pass)
                            .Case("loop-reduce", "disable-lsr")
                            .Case("early-machinelicm", "disable-machine-licm")
                            .Case("consthoist", "disable-constant-hoisting")
                            .Case("block-placement", "disable-block-placement")
                            .Case("machine-cse", "disable-machine-cse")
                            .Default("");
  auto *Option = static_cast<cl::opt<bool> *>(
      cl::getRegisteredOptions().lookup(Disabling));
  if (Option && Option->getValue()) {
    Option->reset();
    Gate::Revived.emplace_back(Pass, false);
  }
}

Error prepareBackend(const Recipes &All) {
  for (const Recipe *Each : All.all()) {
    for (const auto &[Pass, Runs] : Each->Runs)
      if (Runs)
        revive(Pass);
    for (const std::string &Name : make_first_range(Each->Options)) {
      const cl::Option *Option = cl::getRegisteredOptions().lookup(Name);
      if (!Option || Option->getNumOccurrencesFlag() != cl::Optional)
        return failure("A recipe sets " + Name +
                       ", which is not an option of this LLVM. Tune again.");
      Gate::SetsOptions = true;
    }
  }
  PassRegistry &Registry = *PassRegistry::getPassRegistry();
  initializeScalarEvolutionWrapperPassPass(Registry);
  const_cast<PassInfo *>(Registry.getPassInfo(&ScalarEvolutionWrapperPass::ID))
      ->setNormalCtor(AnnouncingEvolution::create);
  return Error::success();
}

std::unique_ptr<OptPassGate> steerBackend(Module &M, const Recipes &All) {
  return std::make_unique<Gate>(M, All);
}

} // namespace compiler_rl

#endif
