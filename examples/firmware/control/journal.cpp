#include "control/journal.h"

namespace {

constexpr unsigned kWords = 32;
uint32_t pending[kWords], checksum = ~0u;
unsigned used;
volatile uint32_t page[kWords];
volatile bool ran_from_flash;

// A chip cannot fetch from flash while it writes to it, so this must not be inlined into a caller
// there. QEMU would not mind, so the function notes where it runs.
__attribute__((section(".ramfunc"))) void write_page(unsigned count) {
  uintptr_t here;
  __asm__ volatile("mov %0, pc" : "=r"(here));
  if (here < 0x20000000) ran_from_flash = true;
  volatile uint32_t image[kWords];
  for (unsigned word = 0; word < kWords; ++word) image[word] = word < count ? pending[word] : ~0u;
  for (unsigned word = 0; word < kWords; ++word) {
    page[word] = image[word];
    checksum ^= page[word];
    for (int bit = 0; bit < 32; ++bit) checksum = checksum >> 1 ^ (checksum & 1 ? 0xEDB88320 : 0);
  }
}

}  // namespace

void journal_append(int32_t reading) {
  pending[used++] = reading;
  if (used == kWords) {
    write_page(kWords);
    used = 0;
  }
}

void journal_close() { write_page(used); }
uint32_t journal_checksum() { return ~checksum; }
bool journal_was_written_from_ram() { return !ran_from_flash; }
