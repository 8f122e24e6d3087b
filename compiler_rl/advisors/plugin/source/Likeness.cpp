// LLVM's comparator has the last word, but it overlooks much: alias tags
// (123462), the flags of an address computation (219664), a function's own
// metadata (217629) and personality, and whether a value is a pointer or an
// integer. So it only gets functions whose fingerprints agree, and whatever it
// does not compare is reduced to what all copies share.

#include "Likeness.h"
#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/FunctionComparator.h"
#include "llvm/Transforms/Utils/Local.h"
#include <map>

using namespace llvm;

namespace compiler_rl {

/// Attributes that only state a fact. Code without them means the same.
static const AttributeMask &hints() {
  static const AttributeMask Mask = [] {
    AttributeMask Made;
    for (StringRef Name : {"captures",
                           "dead_on_return",
                           "dead_on_unwind",
                           "dereferenceable",
                           "dereferenceable_or_null",
                           "initializes",
                           "inlinehint",
                           "memory",
                           "mustprogress",
                           "noalias",
                           "nocapture",
                           "nofree",
                           "nonnull",
                           "norecurse",
                           "nosync",
                           "noundef",
                           "range",
                           "readnone",
                           "readonly",
                           "returned",
                           "willreturn",
                           "writable",
                           "writeonly",
                           "align"})
      if (Attribute::AttrKind Kind = Attribute::getAttrKindFromName(Name))
        Made.addAttribute(Kind);
    return Made;
  }();
  return Mask;
}

/// \p List without the hints that \p Other does not have in the same place.
static AttributeList sharedHints(LLVMContext &Context, AttributeList List,
                                 AttributeList Other) {
  AttributeList Shared = List;
  for (unsigned Place : List.indexes()) {
    // How an argument is copied to the stack depends on its alignment.
    if (List.hasAttributeAtIndex(Place, Attribute::ByVal))
      continue;
    for (Attribute Each : List.getAttributes(Place))
      if (!Each.isStringAttribute() && hints().contains(Each) &&
          Other.getAttributeAtIndex(Place, Each.getKindAsEnum()) != Each)
        Shared =
            Shared.removeAttributeAtIndex(Context, Place, Each.getKindAsEnum());
  }
  return Shared;
}

static bool makesNoCode(const Instruction &I) {
  return I.isDebugOrPseudoInst() || isa<NoAliasScopeDeclInst>(I);
}

static bool dependsOnItsPlace(const Instruction &I) {
  // Dropping these would change the meaning.
  for (unsigned Kind : {LLVMContext::MD_unpredictable, LLVMContext::MD_mmra,
                        LLVMContext::MD_pcsections})
    if (I.hasMetadata(Kind))
      return true;
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call &&
         (Call->isInlineAsm() || Call->isMustTailCall() ||
          Call->cannotMerge() || Call->cannotDuplicate() ||
          Call->isConvergent() || Call->hasFnAttr(Attribute::ReturnsTwice) ||
          is_contained({Intrinsic::returnaddress, Intrinsic::frameaddress,
                        Intrinsic::addressofreturnaddress, Intrinsic::sponentry,
                        Intrinsic::eh_dwarf_cfa, Intrinsic::eh_unwind_init,
                        Intrinsic::read_register, Intrinsic::write_register,
                        Intrinsic::read_volatile_register,
                        Intrinsic::localescape},
                       Call->getIntrinsicID()));
}

static bool mentions(const Value &Operand, const Function &F) {
  if (isa<GlobalAlias>(Operand))
    return cast<GlobalAlias>(Operand).getAliaseeObject() == &F;
  if (isa<GlobalValue>(Operand) || !isa<Constant>(Operand))
    return &Operand == &F;
  return any_of(cast<Constant>(Operand).operand_values(),
                [&](const Value *Part) { return mentions(*Part, F); });
}

/// A function that others can see may be wrapped, also for its own calls.
static bool isPlainRecursion(const Use &Operand, const Function &F) {
  const auto *Call = dyn_cast<CallBase>(Operand.getUser());
  return Call && Call->isCallee(&Operand) && Call->getCalledFunction() == &F &&
         !Call->hasOperandBundles() && F.hasLocalLinkage();
}

static bool hasPlainEntry(const Function &F) {
  SmallVector<std::pair<unsigned, MDNode *>> Attached;
  F.getAllMetadata(Attached);
  return !F.isVarArg() && !F.hasSection() && !F.hasPartition() && !F.hasGC() &&
         !F.hasPrefixData() && !F.hasPrologueData() && !F.hasOptNone() &&
         !F.hasFnAttribute(Attribute::ReturnsTwice) &&
         !F.hasFnAttribute(Attribute::NoMerge) &&
         is_contained({CallingConv::C, CallingConv::Fast,
                       CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP},
                      F.getCallingConv()) &&
         none_of(std::array{"cmse_nonsecure_entry", "patchable-function",
                            "patchable-function-entry", "function-instrument",
                            "instrument-function-entry-inlined",
                            "instrument-function-exit-inlined", "fentry-call",
                            "xray-instruction-threshold", "split-stack",
                            "no_caller_saved_registers", "stackrealign"},
                 [&](StringRef Name) { return F.hasFnAttribute(Name); }) &&
         none_of(F.args(),
                 [](const Argument &Each) {
                   return Each.hasPassPointeeByValueCopyAttr() ||
                          Each.hasSwiftErrorAttr() || Each.hasNestAttr();
                 }) &&
         all_of(make_first_range(Attached), [](unsigned Kind) {
           return Kind == LLVMContext::MD_dbg || Kind == LLVMContext::MD_prof;
         });
}

bool canShareCode(const Function &F) {
  if (!hasPlainEntry(F) ||
      any_of(F, [](const BasicBlock &Each) { return Each.hasAddressTaken(); }))
    return false;
  return none_of(instructions(F), [&](const Instruction &I) {
    return dependsOnItsPlace(I) || any_of(I.operands(), [&](const Use &Each) {
             return mentions(*Each, F) && !isPlainRecursion(Each, F);
           });
  });
}

/// A call through a pointer only knows the attributes that it has itself.
static bool canCallIndirectly(const CallBase &Call) {
  const Function *Callee = Call.getCalledFunction();
  // Code from elsewhere may lack the Thumb bit, or be an undefined weak symbol.
  if (!Callee || Callee->isDeclarationForLinker() || !Callee->isDSOLocal() ||
      Callee->isInterposable() || Callee->isVarArg() || !hasPlainEntry(*Callee))
    return false;
  // With these, a callee needs a landing pad and a call needs a check.
  for (StringRef Flag :
       {"cf-protection-branch", "branch-target-enforcement", "kcfi",
        "CFI Canonical Jump Tables", "Cross-DSO CFI", "cfguard"})
    if (const auto *Set = mdconst::extract_or_null<ConstantInt>(
            Callee->getParent()->getModuleFlag(Flag));
        Set && (!Set->isZero() || Flag.contains("CFI")))
      return false;
  LLVMContext &Context = Call.getContext();
  AttributeList Own = sharedHints(Context, Call.getAttributes(), {});
  AttributeList Declared = sharedHints(Context, Callee->getAttributes(), {});
  return !Callee->hasFnAttribute("branch-target-enforcement") &&
         Own.removeFnAttributes(Context) ==
             Declared.removeFnAttributes(Context);
}

/// Whether \p Operand can come from an argument. A divisor, a shift or the arm
/// of a select cannot, as its code would then branch or call a library.
static bool isSlot(const Use &Operand, Leeway Allowed) {
  const auto &I = *cast<Instruction>(Operand.getUser());
  const auto *Given = dyn_cast<Constant>(Operand.get());
  if (Allowed <= Leeway::Equal || !Given || Given == I.getFunction() ||
      !isa<ConstantInt, ConstantPointerNull, ConstantExpr, GlobalValue>(
          Given) ||
      Given->isThreadDependent())
    return false;
  Type *Kind = Given->getType();
  unsigned Widest = I.getModule()->getDataLayout().getPointerSizeInBits();
  if (Kind->isIntegerTy() ? Kind->getIntegerBitWidth() > Widest
                          : Kind != PointerType::getUnqual(I.getContext()))
    return false;
  if (const auto *Call = dyn_cast<CallBase>(&I)) {
    if (isa<IntrinsicInst>(Call) || Call->hasOperandBundles())
      return false;
    return Call->isCallee(&Operand)
               ? Allowed == Leeway::Callees && canCallIndirectly(*Call)
               : canReplaceOperandWithVariable(Call, Operand.getOperandNo());
  }
  if (const auto *Address = dyn_cast<GetElementPtrInst>(&I))
    return Operand.getOperandNo() == 0 ||
           Address->getSourceElementType()->isIntegerTy(8);
  if (const auto *Test = dyn_cast<ICmpInst>(&I))
    return Test->isEquality() && all_of(Test->users(), [](const User *Each) {
             return cast<Instruction>(Each)->isTerminator();
           });
  return isa<LoadInst, StoreInst, PHINode, ReturnInst>(I) ||
         I.getOpcode() == Instruction::Add;
}

static Walk walkOf(Function &F, Leeway Allowed) {
  Walk Made = {&F, {}, {}};
  for (BasicBlock *Block : depth_first(&F))
    for (Instruction &I : *Block) {
      if (makesNoCode(I))
        continue;
      Made.Steps.push_back(&I);
      for (Use &Operand : I.operands())
        if (isSlot(Operand, Allowed))
          Made.Slots.push_back(&Operand);
    }
  return Made;
}

/// Types, constants and metadata are unique, so their addresses stand for them.
using Fingerprint = std::vector<uintptr_t>;

static Fingerprint fingerprintOf(const Walk &Of) {
  const Function &F = *Of.Whole;
  Fingerprint Print;
  auto Add = [&](const void *Unique) {
    Print.push_back(reinterpret_cast<uintptr_t>(Unique));
  };
  Add(F.getFunctionType());
  Add(F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr);
  ArrayRef<Use *> Slots = Of.Slots;
  for (const Instruction *I : Of.Steps) {
    Print.insert(Print.end(), {I->getOpcode(), I->getNumOperands()});
    Add(I->getType());
    if (isa<FPMathOperator>(I)) {
      FastMathFlags Math = I->getFastMathFlags();
      Print.insert(Print.end(),
                   {Math.allowReassoc(), Math.noNaNs(), Math.noInfs(),
                    Math.noSignedZeros(), Math.allowReciprocal(),
                    Math.allowContract(), Math.approxFunc()});
    }
    if (const auto *Call = dyn_cast<CallBase>(I))
      Add(Call->getFunctionType());
    for (const Use &Operand : I->operands()) {
      bool IsSlot = !Slots.empty() && Slots.front() == &Operand;
      Slots = Slots.drop_front(IsSlot);
      Print.push_back(IsSlot ? 1 : Operand == &F ? 2 : 0);
      bool IsFixed =
          !IsSlot && Operand != &F && isa<Constant, MetadataAsValue>(Operand);
      Add(IsFixed ? static_cast<void *>(Operand.get()) : Operand->getType());
    }
  }
  return Print;
}

/// A copy for the comparator, with no hints and with empty slots.
static Function *bareCopy(const Walk &Of) {
  Function &F = *Of.Whole;
  LLVMContext &Context = F.getContext();
  Function *Copy = Function::Create(F.getFunctionType(), F.getLinkage(),
                                    F.getAddressSpace(), "", F.getParent());
  Copy->setCallingConv(F.getCallingConv());
  Copy->setAttributes(sharedHints(Context, F.getAttributes(), {}));
  ValueToValueMapTy Copies;
  Copies[&F] = Copy;
  for (auto [Old, New] : zip(F.args(), Copy->args()))
    Copies[&Old] = &New;
  SmallVector<BasicBlock *> Blocks;
  for (BasicBlock &Block : F)
    Copies[&Block] =
        Blocks.emplace_back(CloneBasicBlock(&Block, Copies, "", Copy));
  for (const Use *Slot : Of.Slots)
    cast<Instruction>(Copies[Slot->getUser()])
        ->setOperand(Slot->getOperandNo(),
                     PoisonValue::get(Slot->get()->getType()));
  for (Instruction &I : make_early_inc_range(instructions(Copy))) {
    I.dropDbgRecords();
    I.setDebugLoc({});
    I.eraseMetadataIf([](auto...) { return true; });
    I.dropPoisonGeneratingFlags();
    if (auto *Call = dyn_cast<CallBase>(&I))
      Call->setAttributes(sharedHints(Context, Call->getAttributes(), {}));
    if (makesNoCode(I) && I.use_empty())
      I.eraseFromParent();
  }
  remapInstructionsInBlocks(Blocks, Copies);
  return Copy;
}

static void splitByComparator(std::vector<Walk> &Likely,
                              std::vector<std::vector<Walk>> &Sets) {
  GlobalNumberState Numbers;
  auto Less = [&](const Function *Left, const Function *Right) {
    return FunctionComparator(Left, Right, &Numbers).compare() < 0;
  };
  std::map<Function *, size_t, decltype(Less)> Places(Less);
  for (Walk &Each : Likely) {
    Function *Copy = bareCopy(Each);
    auto [Place, IsNew] = Places.try_emplace(Copy, Sets.size());
    if (IsNew)
      Sets.emplace_back();
    else
      Copy->eraseFromParent();
    Sets[Place->second].push_back(std::move(Each));
  }
  for (Function *Copy : make_first_range(Places))
    Copy->eraseFromParent();
}

std::vector<std::vector<Walk>> findAlike(ArrayRef<Function *> Functions,
                                         Leeway Allowed) {
  MapVector<Fingerprint, std::vector<Walk>, std::map<Fingerprint, unsigned>>
      ByPrint;
  for (Function *F : Functions) {
    Walk Made = walkOf(*F, Allowed);
    ByPrint[fingerprintOf(Made)].push_back(std::move(Made));
  }
  std::vector<std::vector<Walk>> Sets;
  for (std::vector<Walk> &Likely : make_second_range(ByPrint))
    if (Likely.size() > 1)
      splitByComparator(Likely, Sets);
  erase_if(Sets, [](const auto &Each) { return Each.size() < 2; });
  return Sets;
}

void keepSharedHints(const Walk &Kept, const Walk &Other) {
  Function &F = *Kept.Whole;
  LLVMContext &Context = F.getContext();
  F.setAttributes(
      sharedHints(Context, F.getAttributes(), Other.Whole->getAttributes()));
  for (auto Pair : zip_equal(Kept.Steps, Other.Steps)) {
    Instruction *Own = std::get<0>(Pair), *Twin = std::get<1>(Pair);
    Own->andIRFlags(Twin);
    Own->eraseMetadataIf([&](unsigned Kind, const MDNode *Node) {
      return Kind != LLVMContext::MD_dbg && Twin->getMetadata(Kind) != Node;
    });
    if (auto *Call = dyn_cast<CallBase>(Own))
      Call->setAttributes(sharedHints(Context, Call->getAttributes(),
                                      cast<CallBase>(Twin)->getAttributes()));
  }
}

} // namespace compiler_rl
