/* Compiled as MSVC would see the headers. Exits with 0 if the vector loops are chosen and right. */
#include "channels.h"
#include "colour.h"
#include "exact.h"
#include "floats.h"

int main(void) {
    static uint8_t bytes[256], swapped[256];
    static float scaled[256];
    for (int at = 0; at < 256; at++) bytes[at] = (uint8_t)at;
    if (!idx_has_vector()) return 1;
    if (!idx_widen(bytes, scaled, 256, 1) || idx_swap(bytes, swapped, 64, 4) != 64) return 2;
    for (int at = 0; at < 256; at++)
        if (scaled[at] != (float)at / 255 || swapped[at] != (at ^ 3)) return 3;
    return 0;
}
