#include "Merging.h"
#include "Bodies.h"
#include "Masks.h"
#include "Names.h"
#include "Shape.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/TargetParser/Triple.h"
#include <map>

using namespace llvm;

namespace compiler_rl {

bool Merges::read(const json::Value &Setting, json::Path Where) {
  std::map<std::string, std::string> Listed;
  if (!fromJSON(Setting, Listed, Where))
    return false;
  for (const auto &[Name, Word] : Listed) {
    auto Read = StringSwitch<std::optional<Leeway>>(Word)
                    .Case("none", Leeway::None)
                    .Case("equal", Leeway::Equal)
                    .Case("constants", Leeway::Constants)
                    .Case("callees", Leeway::Callees)
                    .Default(std::nullopt);
    if (!Read) {
      Where.report("expected none, equal, constants or callees");
      return false;
    }
    ByFunction[Name] = *Read;
  }
  return true;
}

Leeway Merges::of(StringRef Symbol) const {
  auto Found = ByFunction.find(sourceName(Symbol));
  return Found == ByFunction.end() ? ByFunction.lookup("*") : Found->second;
}

/// The words of arguments that a call passes in registers.
static unsigned argumentRegisters(const Triple &Target) {
  if (Target.isAArch64() || Target.isRISCV())
    return 8;
  if (Target.isARM() || Target.isThumb())
    return 4;
  return Target.getArch() == Triple::x86_64 ? 6 : 0;
}

namespace {

/// Chooses the groups by a rough estimate. The search has the link price each.
class Merger {
public:
  Merger(Module &M, const Merges &Wanted,
         function_ref<bool(const Function &)> IsSpared)
      : M(M), Wanted(Wanted), Target(M.getTargetTriple()) {
    SmallVector<GlobalValue *> Used; // Assembly may refer to these.
    collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/false);
    collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/true);
    Pinned.insert(Used.begin(), Used.end());
    for (Function &F : M)
      if (!F.isDeclaration() && IsSpared(F))
        Spared.insert(&F);
  }

  void run() {
    // Callers become equal once their callees are one.
    for (int Round = 0; Round < MostRounds && mergeAll(Leeway::Equal); ++Round)
      ;
    if (argumentRegisters(Target)) {
      mergeAll(Leeway::Constants);
      mergeAll(Leeway::Callees);
    }
    Made.addSymbols(M);
  }

private:
  using Group = std::vector<const Walk *>;

  static constexpr int MostRounds = 12;
  static constexpr int64_t JumpBytes = 4, ArgumentBytes = 5, ParameterBytes = 4;

  bool mergeAll(Leeway Allowed) {
    std::vector<Function *> Open;
    for (Function &F : M)
      if (isOpen(F) && leewayOf(F) >= Allowed && canShareCode(F))
        Open.push_back(&F);
    bool HasMerged = false;
    for (std::vector<Walk> &Alike : findAlike(Open, Allowed)) {
      if (Allowed > Leeway::Equal)
        erase_if(Alike, [](const Walk &Each) {
          return hasMaskArithmetic(*Each.Whole);
        });
      for (const Group &Each : groupsOf(Alike))
        if (Each.size() > 1) {
          Made.merge(Each);
          HasMerged = true;
        }
    }
    Made.dropThunks([&](const Function &Thunk) { return absorbs(Thunk); });
    return HasMerged;
  }

  bool isOpen(const Function &F) const {
    // At a link, a definition that is left is the one that the linker chose.
    return !F.isDeclarationForLinker() && F.isDSOLocal() &&
           !F.isInterposable() && !Spared.contains(&F) &&
           !Pinned.contains(&F) && !Made.isThunk(F);
  }

  Leeway leewayOf(const Function &F) const {
    const std::set<std::string> *Members = Made.membersOf(F);
    if (!Members)
      return F.hasName() ? Wanted.of(symbolOf(F)) : Leeway::None;
    Leeway Least = Leeway::Callees;
    for (const std::string &Name : *Members)
      Least = std::min(Least, Wanted.of(Name));
    return Least;
  }

  /// Each function joins the group to whose saving it adds most.
  std::vector<Group> groupsOf(ArrayRef<Walk> Alike) const {
    std::vector<Group> Groups;
    std::vector<int64_t> Savings;
    int64_t Bytes = Alike.empty() ? 0 : Shape(*Alike[0].Whole).Bytes;
    for (const Walk &Next : Alike) {
      size_t Best = Groups.size();
      int64_t MostAdded = 0;
      for (auto [Number, Each] : enumerate(Groups)) {
        Each.push_back(&Next);
        int64_t Added = savingOf(Each, Bytes) - Savings[Number];
        Each.pop_back();
        if (Added > MostAdded)
          std::tie(Best, MostAdded) = std::pair(Number, Added);
      }
      Groups.resize(std::max(Groups.size(), Best + 1));
      Savings.resize(Groups.size());
      Groups[Best].push_back(&Next);
      Savings[Best] += MostAdded;
    }
    return Groups;
  }

  int64_t savingOf(const Group &Members, int64_t Bytes) const {
    const Function &First = *Members[0]->Whole;
    auto Count = static_cast<int64_t>(parametersOf(Members).size());
    // An argument on the stack would turn a thunk's jump into a frame.
    if (Count && wordsOf(First) + Count > argumentRegisters(Target))
      return 0;
    int64_t Each = Bytes + unwindBytes(First);
    int64_t Saving = -Each - Count * ParameterBytes;
    bool IsAddressTaken = false;
    for (const Walk *Member : Members) {
      const Function &F = *Member->Whole;
      Saving += Each;
      if (Count)
        Saving -= std::min(thunkBytes(F, Count), callerBytes(F, Count));
      else if (hasComparableAddress(F) && std::exchange(IsAddressTaken, true))
        Saving -= thunkBytes(F, 0);
    }
    return Saving;
  }

  int64_t wordsOf(const Function &F) const {
    const DataLayout &Layout = M.getDataLayout();
    uint64_t Words = 0;
    for (const Argument &Each : F.args())
      Words +=
          divideCeil(Layout.getTypeAllocSize(Each.getType()).getKnownMinValue(),
                     Layout.getPointerSize());
    return static_cast<int64_t>(Words);
  }

  int64_t unwindBytes(const Function &F) const {
    if (!F.needsUnwindTableEntry())
      return 0;
    return Target.isARM() || Target.isThumb() ? 4 : 28;
  }

  int64_t thunkBytes(const Function &F, int64_t Constants) const {
    return JumpBytes + Constants * ArgumentBytes + unwindBytes(F);
  }

  /// Of having all the callers of \p F pass the constants, if they can.
  int64_t callerBytes(const Function &F, int64_t Constants) const {
    int64_t Bytes = 0;
    for (const Use &Each : F.uses()) {
      const auto *Call = dyn_cast<CallBase>(Each.getUser());
      if (!Call || !Call->isCallee(&Each) || Call->getCalledFunction() != &F ||
          Call->isMustTailCall() || Call->hasOperandBundles() ||
          Spared.contains(Call->getFunction()))
        return INT32_MAX;
      Bytes += Call->getFunction() == &F ? 0 : Constants * ArgumentBytes;
    }
    return F.hasLocalLinkage() ? Bytes : INT32_MAX;
  }

  bool absorbs(const Function &Thunk) const {
    const auto &Forward = cast<CallBase>(Thunk.front().front());
    auto Constants =
        static_cast<int64_t>(Forward.arg_size() - Thunk.arg_size());
    return callerBytes(Thunk, Constants) <= thunkBytes(Thunk, Constants);
  }

  Module &M;
  const Merges &Wanted;
  Triple Target;
  SmallPtrSet<const GlobalValue *, 8> Spared, Pinned;
  Bodies Made;
};

} // namespace

void Merges::apply(Module &M,
                   function_ref<bool(const Function &)> IsSpared) const {
  if (!empty() && Triple(M.getTargetTriple()).isOSBinFormatELF())
    Merger(M, *this, IsSpared).run();
}

} // namespace compiler_rl
