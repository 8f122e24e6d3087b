/* Arm's MPS2 board with the AN386 image, as QEMU emulates it. */
MEMORY {
  flash (rx)  : ORIGIN = 0x00000000, LENGTH = 512K
  ram   (rwx) : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text .text.* .rodata .rodata.*)
    . = ALIGN(4);
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
  } >flash

  /* Start-up copies these three to RAM. The last holds picolibc's errno. */
  .ramfunc : ALIGN(8) { copy_start = .; *(.ramfunc) . = ALIGN(8); } >ram AT>flash
  .data : ALIGN(8) { *(.data .data.*) . = ALIGN(8); } >ram AT>flash
  .tdata : ALIGN(8) { tls_start = .; *(.tdata .tdata.*) . = ALIGN(8); } >ram AT>flash
  copy_source = LOADADDR(.ramfunc);
  copy_end = .;
  __arm32_tls_tcb_offset = 8;

  .tbss (NOLOAD) : { *(.tbss .tbss.*) } >ram
  .bss (NOLOAD) : { . += SIZEOF(.tbss); *(.bss .bss.* COMMON) . = ALIGN(8); zero_end = .; } >ram

  stack_top = ORIGIN(ram) + LENGTH(ram);
  __heap_start = zero_end;
  __heap_end = stack_top - 160K;

  /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
