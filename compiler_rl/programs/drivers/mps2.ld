/* Arm's MPS2 board with the AN386 image, as QEMU emulates it, for picolibc's start-up code. */
MEMORY {
  flash (rx)  : ORIGIN = 0x00000000, LENGTH = 4M
  ram   (rwx) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(_start)

SECTIONS {
  .text : {
    KEEP(*(.text.init.enter .data.init.enter))
    *(.text .text.* .rodata .rodata.* .got .got.*)
    . = ALIGN(4);
    __preinit_array_start = .;
    __preinit_array_end = .;
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
    __fini_array_start = .;
    KEEP(*(.fini_array .fini_array.*))
    __fini_array_end = .;
  } >flash
  .ARM.extab : { *(.ARM.extab*) } >flash
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } >flash

  .data : ALIGN(8) { __data_start = .; *(.data .data.*) . = ALIGN(8); } >ram AT>flash
  .tdata : ALIGN(8) { __tls_base = .; *(.tdata .tdata.*) . = ALIGN(8); } >ram AT>flash
  __data_source = LOADADDR(.data);
  __bss_start = .;
  __data_size = __bss_start - __data_start;
  __arm32_tls_tcb_offset = 8;

  .tbss (NOLOAD) : { *(.tbss .tbss.*) } >ram
  .bss (NOLOAD) : { . += SIZEOF(.tbss); *(.bss .bss.* COMMON) . = ALIGN(8); __heap_start = .; } >ram
  __bss_size = __heap_start - __bss_start;

  __stack = ORIGIN(ram) + LENGTH(ram);
  __heap_end = __stack - 512K;
}
