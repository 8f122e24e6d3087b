#include "SizeModel.h"
#include "Shape.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace compiler_rl {

/// Each processor has about this many registers that survive a call.
constexpr int64_t KeptRegisters = 8;

Parts::Parts(const Module &M) : Layout(&M.getDataLayout()) {
  auto Target = Triple(M.getTargetTriple());
  if (Target.isARM() || Target.isThumb())
    Kind = Processor::Arm;
  else if (Target.isAArch64())
    Kind = Processor::AArch64;
  else if (Target.isRISCV())
    Kind = Processor::RiscV;
}

Parts::Parts(const CallBase &Call) : Parts(*Call.getModule()) { add(Call); }

Parts::Parts(const Function &F) : Parts(*F.getParent()) {
  for (const Instruction &I : instructions(F))
    if (!I.isDebugOrPseudoInst())
      add(I);
  function = 1;
  parameter = static_cast<int64_t>(F.arg_size());
  frame = call || stack_slot || block_copy;
  unwind_entry = F.needsUnwindTableEntry();
  unwind_frame = frame && unwind_entry;
  exception_table = landing_pad != 0;
  if (call)
    addKeptValues(F);
}

int64_t Parts::bytes() const {
  int64_t Hundredths = 0;
#define PART(Name, ...)                                                        \
  Hundredths += Name * std::array{__VA_ARGS__}[static_cast<size_t>(Kind)];
#include "SizeModel.def"
  return (Hundredths + 50) / 100;
}

int64_t Parts::bodyBytes() const {
  Parts Body = *this;
  Body.function = Body.frame = Body.parameter = 0;
  Body.unwind_entry = Body.unwind_frame = Body.exception_table = 0;
  Body.call += std::exchange(Body.tail_call, 0);
  return Body.bytes();
}

/// Counts the values that are made before a call and used after it, going by
/// the order of the blocks.
void Parts::addKeptValues(const Function &F) {
  DenseMap<const Value *, int64_t> CallsBefore;
  for (const Argument &Each : F.args())
    CallsBefore[&Each] = 0;
  int64_t Calls = 0;
  for (const Instruction &I : instructions(F)) {
    for (const Value *Operand : I.operands())
      if (auto Found =
              CallsBefore.find(Operand->stripInBoundsConstantOffsets());
          Found != CallsBefore.end() && Found->second < Calls &&
          estimateBytes(I)) {
        CallsBefore.erase(Found);
        ++kept_value;
      }
    Calls += isRealCall(I);
    if (!isa<AllocaInst>(I))
      CallsBefore[&I] = Calls;
  }
  spilled_value = std::max<int64_t>(kept_value - KeptRegisters, 0);
  kept_value -= spilled_value;
}

void Parts::addOperand(const Value &Operand) {
  if (const auto *Number = dyn_cast<ConstantInt>(&Operand))
    large_constant += !Number->getValue().isSignedIntN(8);
  else if (isa<ConstantFP, ConstantDataVector>(Operand))
    ++float_constant;
  else if (isa<GlobalValue, ConstantExpr>(Operand))
    ++global;
}

void Parts::addCall(const CallBase &Call) {
  if (!isRealCall(Call)) {
    intrinsic += estimateBytes(Call) != 0;
    return;
  }
  const auto *Plain = dyn_cast<CallInst>(&Call);
  bool IsLast =
      Plain && Plain->isTailCall() && isa<ReturnInst>(Call.getNextNode());
  ++(isa<MemIntrinsic>(Call) ? block_copy : IsLast ? tail_call : call);
  indirect_call += Call.isIndirectCall();
  invoke += isa<InvokeInst>(Call);
  for (auto [Number, Each] : enumerate(Call.args())) {
    const auto *Passed = dyn_cast<Argument>(Each.get());
    if (isa<Constant>(Each))
      ++constant_argument;
    else if (isa<AllocaInst, GetElementPtrInst>(Each))
      ++address_argument;
    else if (!Passed || Passed->getArgNo() != Number || call > 1)
      ++argument;
    far_argument += Number >= (Kind == Processor::Arm ? 4 : 6);
    addOperand(*Each);
  }
}

void Parts::addOperation(const Instruction &I) {
  Type *Handled = I.getOperand(0)->getType();
  if (Handled->isVectorTy() || I.getType()->isVectorTy())
    ++vector;
  else if (!isa<StoreInst>(I) && Handled->isFloatingPointTy())
    ++(Handled->isFloatTy() ? single_float : double_float);
  else if (Type *Result = isa<LoadInst>(I) ? I.getType() : Handled;
           Result->getScalarSizeInBits() > Layout->getPointerSizeInBits())
    ++wide;
  for (const Value *Operand : I.operands())
    addOperand(*Operand);
}

void Parts::add(const Instruction &I) {
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return addCall(*Call);
  if (const auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
    APInt Offset(Layout->getIndexTypeSizeInBits(Address->getType()), 0);
    if (!Address->accumulateConstantOffset(*Layout, Offset))
      ++index;
    else if (!Offset.isSignedIntN(8))
      far_offset += static_cast<int64_t>(Address->getNumUses());
    address += I.isUsedOutsideOfBlock(I.getParent());
    return addOperand(*Address->getPointerOperand());
  }
  if (const auto *Phi = dyn_cast<PHINode>(&I)) {
    SmallPtrSet<const Value *, 8> Inputs(Phi->value_op_begin(),
                                         Phi->value_op_end());
    for (const Value *Input : Inputs)
      ++(isa<Constant>(Input) ? constant_phi_input : phi_input);
  } else if (const auto *Switch = dyn_cast<SwitchInst>(&I)) {
    ++switch_head;
    switch_case += Switch->getNumCases();
  } else if (I.isTerminator()) {
    resume += isa<ResumeInst>(I);
    jump += I.getNumSuccessors() == 1;
    branch += I.getNumSuccessors() > 1;
  } else if (isa<AllocaInst>(I)) {
    ++stack_slot;
  } else if (I.isEHPad()) {
    ++landing_pad;
  } else if (estimateBytes(I) && I.getNumOperands()) {
    addOperation(I);
    if (isa<CmpInst>(I))
      ++(I.hasOneUse() && I.user_back()->isTerminator() ? comparison : flag);
    else if (isa<StoreInst>(I))
      ++(isa<Constant>(I.getOperand(0)) ? constant_store : store);
    else
      ++(isa<LoadInst>(I)                    ? load
         : isa<SelectInst>(I)                ? select
         : I.isCast()                        ? extension
         : I.isIntDivRem()                   ? division
         : I.getOpcode() == Instruction::Mul ? multiplication
                                             : arithmetic);
  }
}

} // namespace compiler_rl
