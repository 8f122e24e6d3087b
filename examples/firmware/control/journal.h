// A journal of readings, kept in pages as it would be in flash.
#pragma once
#include <stdint.h>

void journal_append(int32_t reading);
void journal_close();
uint32_t journal_checksum();
bool journal_was_written_from_ram();
