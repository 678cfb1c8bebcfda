/* Between three planes of `area` values, and pixels whose three channels lie together. */
#ifndef IDXMAP_CHANNELS_H
#define IDXMAP_CHANNELS_H

#include "vector.h"

IDX_LOOP(idx_to_planes, (pixels, reds, greens, blues, area), const uint8_t *__restrict pixels,
         uint8_t *__restrict reds, uint8_t *__restrict greens, uint8_t *__restrict blues,
         ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        reds[at] = pixels[3 * at];
        greens[at] = pixels[3 * at + 1];
        blues[at] = pixels[3 * at + 2];
    }
}

IDX_LOOP(idx_to_pixels, (planes, pixels, area), const uint8_t *__restrict planes,
         uint8_t *__restrict pixels, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        pixels[3 * at] = planes[at];
        pixels[3 * at + 1] = planes[area + at];
        pixels[3 * at + 2] = planes[2 * area + at];
    }
}

IDX_LOOP(idx_to_wide_pixels, (planes, wide_pixels, area), const uint32_t *__restrict planes,
         uint32_t *__restrict wide_pixels, ptrdiff_t area) {
    for (ptrdiff_t at = 0; at < area; at++) {
        wide_pixels[3 * at] = planes[at];
        wide_pixels[3 * at + 1] = planes[area + at];
        wide_pixels[3 * at + 2] = planes[2 * area + at];
    }
}

#endif
