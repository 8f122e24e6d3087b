// The entry point: hooks the advisor into each pipeline of clang or lld.

#include "Advisor.h"
#include "Mark.h"
#include "Masks.h"
#include "Outlining.h"
#include "Profile.h"
#include "Snapshot.h"
#include "Survey.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/Passes/PassBuilder.h"
#if LLVM_VERSION_MAJOR >= 22
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

namespace compiler_rl {
namespace {

/// One pipeline, which optimises one module on one thread.
class Pipeline {
public:
  explicit Pipeline(PassBuilder &Builder) : Builder(Builder) { Current = this; }
  Pipeline(const Pipeline &) = delete;
  Pipeline &operator=(const Pipeline &) = delete;

  ~Pipeline() {
    if (Current == this)
      Current = nullptr;
    if (Report && AwaitsInliner && HasRunLtoPass)
      Report->error(failure(
          "This link does not run the inliner on " + Report->subject() +
          ", so the policy cannot be applied. Link with -O2, -Os or -Oz, or "
          "with --lto-O2."));
  }

  /// The callbacks own the pipeline, so it ends when its passes have run.
  static void attach(PassBuilder &Builder) {
    // Build systems often repeat a flag.
    if (Current && &Current->Builder == &Builder)
      return;
    auto Self = std::make_shared<Pipeline>(Builder);
    Builder.registerAnalysisRegistrationCallback(
        [Self](ModuleAnalysisManager &MAM) {
          if (MAM.registerPass(
                  [] { return PluginInlineAdvisorAnalysis(createAdvisor); }))
            Self->Analyses = &MAM;
        });
    Builder.registerPipelineStartEPCallback(
        [Self](auto &&...) { Self->IsLink = false; });
    Builder.registerPipelineEarlySimplificationEPCallback(
        [Self](ModulePassManager &, OptimizationLevel Level, auto...) {
          Self->Level = Level;
        });
    auto AddFinish = [Self](ModulePassManager &Passes, bool MakesCode) {
      Passes.addPass(FinishPass{{}, *Self, MakesCode});
    };
    Builder.registerOptimizerLastEPCallback(
        [=](ModulePassManager &Passes, OptimizationLevel, auto... Phase) {
          // LLVM 19 does not tell the phase, and has no recipes.
          AddFinish(Passes, !(isBeforeLink(Phase) || ...));
        });
    Builder.registerFullLinkTimeOptimizationLastEPCallback(
        [=](ModulePassManager &Passes, auto...) {
          Self->IsFullLink = true;
          AddFinish(Passes, true);
        });
    // No extension point is part of every pipeline.
    auto *Callbacks = Builder.getPassInstrumentationCallbacks();
    if (!Callbacks)
      return;
    Callbacks->registerBeforeNonSkippedPassCallback(
        [Self](StringRef Pass, const Any &Unit) {
          Self->HasRunLtoPass |= Pass == "LowerTypeTestsPass";
          if (!Self->Report)
            if (const auto *M = any_cast<const Module *>(&Unit))
              Self->begin(const_cast<Module &>(**M));
        });
    Callbacks->registerShouldRunOptionalPassCallback(
        [Self](auto &&...) { return !Self->AwaitsSnapshot; });
  }

private:
  struct FinishPass : PassInfoMixin<FinishPass> {
    PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
      Self.begin(M);
      if (!Self.Config)
        return PreservedAnalyses::all();
      bool IsChanged = MakesCode && Self.prepareCode(M, MAM);
      Self.finish(M);
      return IsChanged ? PreservedAnalyses::none() : PreservedAnalyses::all();
    }
    static bool isRequired() { return true; }

    Pipeline &Self;
    bool MakesCode; ///< Or else bitcode for LTO.
  };

  /// Merges functions and runs the recipes' passes. False if there are none.
  bool prepareCode(Module &M, ModuleAnalysisManager &MAM) {
    bool Merges = IsLink && !Config->Merging.empty();
    if (!Merges && Config->ByFunction.empty() && Config->Snapshots.empty() &&
        Config->Surveys.empty())
      return false;
    // With or without a snapshot, the steps below start from the same state.
    MAM.clear();
    StringSet<> Hot = Config->SkipHot ? findHotFunctions(M) : StringSet<>();
    auto IsSpared = [&](const Function &F) {
      return Config->spares(F) || Hot.contains(F.getName());
    };
    if (Merges && !AwaitsSnapshot)
      Config->Merging.apply(M, [&](const Function &F) {
        // The merges of a tuned result were measured with the hot functions.
        return Config->Named ? Config->spares(F) : IsSpared(F);
      });
    if (!Config->Snapshots.empty())
      if (Error E = restoreOrSave(M, Config->Snapshots))
        begin(M).error(std::move(E));
    AwaitsSnapshot = false;
    chooseRecipes(M, IsSpared);
    if (Config->Outlines)
      requestOutlining(M, IsSpared);
    Config->ByFunction.runPasses(
        M, Builder,
        MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager());
    return true;
  }

  void chooseRecipes(Module &M, function_ref<bool(const Function &)> IsSpared) {
    if (!Config->Choosing && Config->Surveys.empty())
      return;
    std::vector<Function *> Open;
    for (Function &F : M)
      if (!F.isDeclarationForLinker() && F.hasName() && !IsSpared(F) &&
          !hasMaskArithmetic(F))
        Open.push_back(&F);
    if (!Config->Surveys.empty())
      if (Error E = writeSurvey(Config->Surveys, Open))
        begin(M).error(std::move(E));
    if (!Config->Choosing)
      return;
    Config->Choosing->choose(Open, Config->ByFunction,
                             IsFullLink ? Config->TrialBytes : 0);
    for (Function *F : Open)
      if (Config->Choosing->of(*F))
        WithRecipes.push_back(validText(symbolOf(*F)));
  }

  void finish(Module &M) {
    restrictOutlining(M, *Config);
    if (!Config->Mark || IsLink)
      return;
    // Clang sets this flag for either kind of LTO, at any level. A fat object
    // comes here twice: for its bitcode, and then for its machine code.
    addMark(M, *Config->Mark, Made, WithRecipes,
            M.getModuleFlag("EnableSplitLTOUnit") && !IsMarked);
    IsMarked = true;
  }

  Diagnostics &begin(Module &M) {
    if (Report)
      return *Report;
    Diagnostics &Begun = Report.emplace(M, IsLink);
    Expected<const Settings &> Read = Settings::get();
    if (!Read) {
      Begun.error(Read.takeError());
      return Begun;
    }
    if (!Analyses) {
      Begun.error(failure("Two plugins want to decide what is inlined. Keep "
                          "the flags of only one policy."));
      return Begun;
    }
    Config = &*Read;
    if (Config->StripsDebugInfo)
      StripDebugInfo(M);
    // A compile at -O0 is a debug build, whatever attributes its source has.
    AwaitsInliner = IsLink && Config->hasPolicy() && hasSizeOptimizedCode(M);
    AwaitsSnapshot =
        !Config->Snapshots.empty() && hasSnapshot(M, Config->Snapshots);
    AwaitsInliner &= !AwaitsSnapshot;
    return Begun;
  }

  static InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                                      InlineParams Params,
                                      InlineContext Context) {
    Pipeline &Self = *Current;
    Diagnostics &Report = Self.begin(M);
    // A profile only fits if the inliner ahead of its counters is the usual
    // one.
    if (!Self.Config || Context.Pass == InlinePass::EarlyInliner)
      return new DefaultInlineAdvisor(M, FAM, Params, Context);
    Self.AwaitsInliner = false;
    Inliner How = {Self.Builder, Self.Level, Params, Context};
    return makeAdvisor(M, *Self.Analyses, How,
                       std::make_unique<Decider>(M, FAM, *Self.Config, Report,
                                                 How, Self.Made))
        .release();
  }

  /// An advisor's factory takes no arguments of ours.
  static inline thread_local Pipeline *Current = nullptr;

  PassBuilder &Builder;
  ModuleAnalysisManager *Analyses = nullptr; ///< Null if another advisor won.
  std::optional<OptimizationLevel> Level;
  std::optional<Diagnostics> Report;
  const Settings *Config = nullptr;
  Departures Made;
  std::vector<std::string> WithRecipes; ///< By a network's choice.
  bool IsMarked = false;
  bool IsLink = true;
  bool IsFullLink = false;
  bool AwaitsInliner = false;
  bool AwaitsSnapshot = false; ///< The optimiser is skipped until then.
  /// Tells a link, at any level, from a compile that runs no pipeline at all,
  /// such as a step of -save-temps.
  bool HasRunLtoPass = false;
};

} // namespace
} // namespace compiler_rl

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "compiler-rl", LLVM_VERSION_STRING,
          compiler_rl::Pipeline::attach};
}
