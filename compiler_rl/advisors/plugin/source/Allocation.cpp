#include "Allocation.h"
#include "Diagnostics.h"

#if __has_include("llvm/CodeGen/RegAllocPriorityAdvisor.h")

#include "Backend.h"
#include "Features.h"
#include "Outlining.h"
#include "llvm/CodeGen/LiveInterval.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/RegAllocPriorityAdvisor.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/InitializePasses.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/xxhash.h"
#include "llvm/Target/TargetMachine.h"
#include <mutex>

using namespace llvm;

namespace compiler_rl {

// The top bits of LLVM's own priority. The first is clear for a range that
// waits to be split, and such a range keeps its place.
constexpr unsigned IsFreshBit = 1U << 31, HasHintBit = 1U << 30;

static uint64_t draw(uint64_t Seed, uint64_t Topic) {
  std::array<uint64_t, 2> Key = {Seed, Topic};
  return xxh3_64bits(bytesOf<uint64_t>(Key));
}

static int64_t drawBetween(uint64_t Seed, uint64_t Topic, int64_t Low,
                           int64_t High) {
  return Low + static_cast<int64_t>(draw(Seed, Topic) % (High - Low + 1));
}

/// About 256 * log2(Value + 1). Integers give the same order on every machine.
static int64_t scaledLog(uint64_t Value) {
  int64_t Whole = Log2_64(++Value);
  return 256 * (Whole - 1) + static_cast<int64_t>((Value << 8) >> Whole);
}

namespace {

class RecipeAdvisor : public RegAllocPriorityAdvisor {
public:
  RecipeAdvisor(const MachineFunction &MF, const RAGreedy &RA,
                SlotIndexes &Slots, const Recipe &Own)
      : RegAllocPriorityAdvisor(MF, RA, &Slots), Own(Own),
        Default(std::make_unique<DefaultPriorityAdvisor>(MF, RA, &Slots)) {}

  unsigned getPriority(const LiveInterval &Range) const override {
    unsigned Usual = Default->getPriority(Range);
    if (!(Usual & IsFreshBit))
      return Usual;
    for (uint64_t Seed : reverse(Own.Tweaks)) {
      uint64_t Lot = draw(Seed, Range.reg().id());
      unsigned Place = (Lot >> 32) & 0xFF;
      if (Lot % (4U << (Seed % 4)) == 0)
        return Lot >> 63 ? ~Place : IsFreshBit | Place;
    }
    int64_t Score = 1 << 29;
    for (uint64_t Seed : Own.Orders)
      Score += byFormula(Range, Seed, Usual);
    return Own.Orders.empty() ? Usual : IsFreshBit | Score;
  }

private:
  /// A random blend of a range's length, its uses, its hint and plain luck.
  int64_t byFormula(const LiveInterval &Range, uint64_t Seed,
                    unsigned Usual) const {
    uint64_t Uses = range_size(MRI->reg_nodbg_instructions(Range.reg()));
    if (draw(Seed, 4) % 2) // Each use then counts by how often it runs.
      Uses = static_cast<uint64_t>(std::min(Range.weight(), 1e6F) *
                                   static_cast<float>(Range.getSize() + 400));
    return drawBetween(Seed, 0, -64, 64) * scaledLog(Range.getSize()) +
           drawBetween(Seed, 1, 0, 192) * scaledLog(Uses) +
           drawBetween(Seed, 2, -1, 3) * (Usual & HasHintBit ? 1 << 15 : 0) +
           drawBetween(Seed, 3, 0, 3) *
               drawBetween(Seed, Range.reg().id(), 0, 1 << 13);
  }

  const Recipe &Own;
  std::unique_ptr<RegAllocPriorityAdvisor> Default;
};

const Recipes *Followed = nullptr;
PassInfo::NormalCtor_t MakeUsualAnalysis = nullptr;

struct RecipeProvider : RegAllocPriorityAdvisorProvider {
  RecipeProvider() : RegAllocPriorityAdvisorProvider(AdvisorMode::Default) {}

  std::unique_ptr<RegAllocPriorityAdvisor>
  getAdvisor(const MachineFunction &MF, const RAGreedy &RA,
             SlotIndexes &Slots) override {
    if (const Recipe *Own = Followed->of(MF.getFunction()))
      return std::make_unique<RecipeAdvisor>(MF, RA, Slots, *Own);
    return std::make_unique<DefaultPriorityAdvisor>(MF, RA, &Slots);
  }
};

struct RecipeAnalysis : RegAllocPriorityAdvisorAnalysisLegacy {
  RecipeAnalysis()
      : RegAllocPriorityAdvisorAnalysisLegacy(AdvisorMode::Default) {
    Provider = std::make_unique<RecipeProvider>();
  }

  // The back end's pipeline is being built, and the outliner is yet to come.
  void initializePass() override {
    auto &Machine =
        getAnalysisIfAvailable<TargetPassConfig>()->getTM<TargetMachine>();
    if (Machine.getTargetTriple().isX86() && refusesOutliner())
      Machine.setMachineOutliner(false);
  }

  // This pass lives as long as the back end works on one module.
  bool doInitialization(Module &M) override {
    Steering = steerBackend(M, *Followed);
    return false;
  }

  bool doFinalization(Module &) override {
    Steering.reset();
    return false;
  }

  /// A priority policy on the channel takes the place of the recipes' orders.
  static Pass *create() {
    std::unique_ptr<RegAllocPriorityAdvisorAnalysisLegacy> Usual(
        static_cast<RegAllocPriorityAdvisorAnalysisLegacy *>(
            MakeUsualAnalysis()));
    if (Usual->getAdvisorMode() != AdvisorMode::Default)
      return Usual.release();
    return new RecipeAnalysis;
  }

  std::unique_ptr<OptPassGate> Steering;
};

} // namespace

Error adviseAllocator(const Recipes &All) {
  // Code generation has no extension point. But it gets its advisor from the
  // pass registry, whose entries can be given another constructor.
  static std::once_flag Once;
  std::call_once(Once, [&] {
    PassRegistry &Registry = *PassRegistry::getPassRegistry();
    initializeRegAllocPriorityAdvisorAnalysisLegacyPass(Registry);
    auto *Entry = const_cast<PassInfo *>(
        Registry.getPassInfo(&RegAllocPriorityAdvisorAnalysisLegacy::ID));
    Followed = &All;
    MakeUsualAnalysis = Entry->getNormalCtor();
    Entry->setNormalCtor(RecipeAnalysis::create);
  });
  return prepareBackend(All);
}

} // namespace compiler_rl

#else

llvm::Error compiler_rl::adviseAllocator(const Recipes &) {
  return failure("The policy has recipes, which need LLVM 21 or newer. Build "
                 "with such a clang, tune again, or use pretrained-ir.");
}

#endif
