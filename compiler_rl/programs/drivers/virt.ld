/* QEMU's RISC-V board `virt`, for picolibc's start-up code. The start of its RAM plays the flash. */
MEMORY {
  flash (rx)  : ORIGIN = 0x80000000, LENGTH = 4M
  ram   (rwx) : ORIGIN = 0x80400000, LENGTH = 4M
}
ENTRY(_start)

SECTIONS {
  .text : {
    KEEP(*(.text.init.enter))
    *(.init .text .text.*)
  } >flash
  .rodata : {
    *(.rodata .rodata.* .srodata .srodata.* .got .got.*)
    . = ALIGN(4);
    __preinit_array_start = .;
    __preinit_array_end = .;
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
    __fini_array_start = .;
    KEEP(*(.fini_array .fini_array.*))
    __fini_array_end = .;
    . = ALIGN(8);
  } >flash

  .data : ALIGN(8) {
    __data_start = .;
    *(.data .data.*)
    __global_pointer$ = . + 0x800;
    *(.sdata .sdata.*)
    . = ALIGN(8);
  } >ram AT>flash
  .tdata : ALIGN(8) { __tls_base = .; *(.tdata .tdata.*) . = ALIGN(8); } >ram AT>flash
  __data_source = LOADADDR(.data);
  __bss_start = .;
  __data_size = __bss_start - __data_start;

  .tbss (NOLOAD) : { *(.tbss .tbss.*) } >ram
  .bss (NOLOAD) : {
    . += SIZEOF(.tbss);
    *(.sbss .sbss.* .bss .bss.* COMMON)
    . = ALIGN(8);
    __heap_start = .;
  } >ram
  __bss_size = __heap_start - __bss_start;

  __stack = ORIGIN(ram) + LENGTH(ram);
  __heap_end = __stack - 512K;

  /DISCARD/ : { *(.eh_frame) } /* libgcc brings some, and nothing here unwinds. */
}
