/* For every board. The link defines where its flash and its RAM start. */
MEMORY {
  flash (rx)  : ORIGIN = flash_origin, LENGTH = 256K
  ram   (rwx) : ORIGIN = ram_origin, LENGTH = 256K
}
ENTRY(_start)

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } >flash
  /* Code gets into RAM by an attribute, by its name or by its file's name. */
  .ramtext : ALIGN(8) {
    __data_start = .;
    *(.ramfunc .text.ram_*)
    *driver.o(.text .text.*)
    . = ALIGN(8);
  } >ram AT>flash
  .data : ALIGN(8) { *(.data .data.* .sdata .sdata.*) . = ALIGN(8); } >ram AT>flash
  .tdata : ALIGN(8) { __tls_base = .; *(.tdata .tdata.*) . = ALIGN(8); } >ram AT>flash
  __data_source = LOADADDR(.ramtext);
  __data_end = .;
  __arm32_tls_tcb_offset = 8;
  .tbss (NOLOAD) : { *(.tbss .tbss.*) } >ram
  .bss (NOLOAD) : {
    . += SIZEOF(.tbss);
    *(.bss .bss.* .sbss .sbss.* COMMON)
    . = ALIGN(8);
    __heap_start = .;
  } >ram
  __stack = ORIGIN(ram) + LENGTH(ram);
  __heap_end = __stack - 128K;

  .text : { *(.text .text.*) } >flash
  .rodata : {
    *(.rodata .rodata.* .srodata .srodata.* .got .got.*)
    . = ALIGN(4);
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
  } >flash
  .ARM.extab : { *(.ARM.extab*) } >flash
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } >flash
  /DISCARD/ : { *(.eh_frame) }
}
