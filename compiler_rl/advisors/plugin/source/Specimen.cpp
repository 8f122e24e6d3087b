#include "Specimen.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace compiler_rl {

// No recipe or pattern of the user's can mean these.
constexpr StringLiteral SubjectName = "a subject", CalleeName = "a callee";

/// Other intrinsics may need a pass that has yet to run, or a constant that is
/// yet to come, and the back end then ends the process. So may assembly.
static bool isSelfContained(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!Call || Call->isInlineAsm())
    return !Call && !I.getParent()->hasAddressTaken();
  Intrinsic::ID Kind = Call->getIntrinsicID();
  if (!Kind)
    return !Call->hasOperandBundles();
  return cast<IntrinsicInst>(Call)->isAssumeLikeIntrinsic() ||
         isa<MemIntrinsic, BinaryOpIntrinsic>(Call) ||
         isTriviallyVectorizable(Kind) ||
         is_contained({Intrinsic::eh_typeid_for, Intrinsic::expect,
                       Intrinsic::is_constant, Intrinsic::load_relative,
                       Intrinsic::prefetch, Intrinsic::stackrestore,
                       Intrinsic::stacksave, Intrinsic::threadlocal_address,
                       Intrinsic::trap, Intrinsic::vacopy, Intrinsic::vaend,
                       Intrinsic::vastart},
                      Kind);
}

namespace {

/// Fills a module that has the context of the original.
class Extractor : public ValueMaterializer {
public:
  explicit Extractor(const Module &From) : Into("", From.getContext()) {
    Into.setTargetTriple(From.getTargetTriple());
    Into.setDataLayout(From.getDataLayout());
    for (StringRef Flag : {"target-abi", "PIC Level", "PIE Level"})
      if (Metadata *Value = From.getModuleFlag(Flag))
        Into.addModuleFlag(Module::Override, Flag, Value);
  }
  Extractor(const Extractor &) = delete;
  Extractor &operator=(const Extractor &) = delete;
  virtual ~Extractor() = default;

  Function &define(const Function &F, StringRef Name) {
    Function &Copy = declare(F, Name);
    for (auto [Old, New] : zip(F.args(), Copy.args()))
      Map[&Old] = &New;
    for (const BasicBlock &Block : F)
      Map[&Block] = CloneBasicBlock(&Block, Map, "", &Copy);
    stripDebugInfo(Copy);
    for (Instruction &I : instructions(Copy)) {
      // Other kinds of metadata can refer to the original's globals.
      I.dropUnknownNonDebugMetadata(
          {LLVMContext::MD_tbaa, LLVMContext::MD_alias_scope,
           LLVMContext::MD_noalias, LLVMContext::MD_range, LLVMContext::MD_prof,
           LLVMContext::MD_nonnull, LLVMContext::MD_noundef,
           LLVMContext::MD_invariant_load, LLVMContext::MD_loop});
      RemapInstruction(&I, Map, RF_NoModuleLevelChanges, nullptr, this);
    }
    if (F.hasPersonalityFn())
      Copy.setPersonalityFn(MapValue(F.getPersonalityFn(), Map,
                                     RF_NoModuleLevelChanges, nullptr, this));
    for (const Argument &Each : F.args())
      keepOrderOfUses(Each);
    for (const BasicBlock &Block : F) {
      keepOrderOfUses(Block);
      for (const Instruction &I : Block)
        keepOrderOfUses(I);
    }
    return Copy;
  }

  Module Into;
  ValueToValueMapTy Map;
  bool HasBlockAddress = false;

private:
  Function &declare(const Function &F, StringRef Name) {
    Function &Made =
        *Function::Create(F.getFunctionType(), GlobalValue::ExternalLinkage,
                          F.getAddressSpace(), Name, &Into);
    Made.setAttributes(F.getAttributes());
    Made.setCallingConv(F.getCallingConv());
    Made.setDSOLocal(F.isDSOLocal());
    return Made;
  }

  Value *materialize(Value *Wanted) override {
    if (isa<BlockAddress>(Wanted)) {
      HasBlockAddress = true;
      return Constant::getNullValue(Wanted->getType());
    }
    auto *Global = dyn_cast<GlobalValue>(Wanted);
    if (!Global)
      return nullptr;
    if (auto *F = dyn_cast<Function>(Global))
      return &declare(*F, F->getName());
    auto *Variable = dyn_cast<GlobalVariable>(Global);
    auto *Made = new GlobalVariable(
        Into,
        Variable ? Variable->getValueType()
                 : Type::getInt8Ty(Into.getContext()),
        Variable && Variable->isConstant(), GlobalValue::ExternalLinkage,
        nullptr, Global->getName(), nullptr, Global->getThreadLocalMode(),
        Global->getAddressSpace());
    Made->setAlignment(Global->getPointerAlignment(Into.getDataLayout()));
    Made->setDSOLocal(Global->isDSOLocal());
    return Made;
  }

  /// That order can tip the back end's choices.
  void keepOrderOfUses(const Value &Original) {
    if (!Original.hasNUsesOrMore(2))
      return;
    SmallDenseMap<const Use *, size_t> Places;
    for (auto [Place, Each] : enumerate(Original.uses()))
      if (Value *Copy = Map.lookup(Each.getUser()))
        Places[&cast<User>(Copy)->getOperandUse(Each.getOperandNo())] = Place;
    Map[&Original]->sortUseList([&](const Use &One, const Use &Other) {
      return Places.lookup(&One) < Places.lookup(&Other);
    });
  }
};

} // namespace

std::optional<Specimen> Specimen::of(const Function &F, const CallBase *Call) {
  const Function *Callee = Call ? Call->getCalledFunction() : nullptr;
  for (const Function *Each : {&F, Callee})
    if (Each && (Each->hasGC() || Each->isPresplitCoroutine() ||
                 !all_of(instructions(*Each), isSelfContained)))
      return std::nullopt;
  if (Callee == &F)
    return std::nullopt;
  Extractor Taking(*F.getParent());
  Taking.define(F, SubjectName).addFnAttr("nooutline");
  if (Call)
    cast<CallBase>(Taking.Map.lookup(Call))
        ->setCalledOperand(&Taking.define(*Callee, CalleeName));
  if (Taking.HasBlockAddress)
    return std::nullopt;
  Specimen Made;
  BitcodeWriter Writer(Made.Bitcode);
  Writer.writeModule(Taking.Into, /*ShouldPreserveUseListOrder=*/true);
  Writer.writeStrtab();
  return Made;
}

Function *Specimen::load(LLVMContext &Context) const {
  auto Read = expectedToStdOptional(parseBitcodeFile(
      {StringRef(Bitcode.data(), Bitcode.size()), ""}, Context));
  if (!Read)
    return nullptr;
  Module &M = *Read->release(); // The context deletes it.
  if (Function *Callee = M.getFunction(CalleeName)) {
    InlineFunctionInfo Info;
    if (!InlineFunction(*cast<CallBase>(Callee->user_back()), Info).isSuccess())
      return nullptr;
    Callee->eraseFromParent();
  }
  return M.getFunction(SubjectName);
}

} // namespace compiler_rl
