#!/bin/sh
# Runs an image in QEMU. With `--count IMAGE`, it prints the number of instructions instead.
board="-M mps2-an386 -display none -monitor none -serial none -semihosting-config enable=on,chardev=out"
if [ "$1" != --count ]; then
  exec qemu-system-arm $board -chardev stdio,id=out -kernel "$1"
fi
log=$(mktemp) && trap 'rm -f "$log"' EXIT
stepwise="-accel tcg,one-insn-per-tb=on"
qemu-system-arm -help | grep -q one-insn-per-tb || stepwise=-singlestep
qemu-system-arm $board -chardev null,id=out $stepwise -d exec,nochain -D "$log" -kernel "$2" &&
  grep -c ^Trace "$log"
