/* The limits: `fly` fused by hand in one loop, and the bare row additions of a dense circuit. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { KCS = 2000, PNS = 120, BLOCK = 80, ONSET = 200, STEPS = 700 };

static inline uint32_t next(uint32_t z) { z ^= z << 13; z ^= z >> 17; return z ^ z << 5; }

static inline float wait_for(uint32_t *state) { return -logf(((*state = next(*state)) + 0.5f) * 0x1p-32f); }

/* 2^x to 1e-4, which is all that a hazard needs. */
static inline float power_of_2(float x) {
    const int32_t n = (int32_t)(x + 127.5f), bits = n << 23;
    const float f = x - (float)(n - 127);
    float scale;
    memcpy(&scale, &bits, sizeof scale);
    return scale * (1 + f * (0.69328f + f * (0.24221f + f * 0.05501f)));
}

/* `chances` is trials x PNs, for a step. PN p reaches the KCs from first[p] up to first[p + 1].
   It fills `spikes` with step * KCS + cell, and gives their number. */
long fly(int trials, const float *chances, const int32_t *first, const int32_t *targets,
         float jump, int64_t *spikes, float *levels) {
    static float u[KCS], adaptation[KCS], wait[KCS];
    uint32_t streams[PNS], own = 2463534242u;
    float resting[PNS];
    long count = 0;
    for (int pn = 0; pn < PNS; pn++) streams[pn] = (own = next(own)) * 2654435761u | 1, resting[pn] = 0.0046f;
    for (int trial = 0; trial < trials; trial++) {
        float level = 0;
        for (int kc = 0; kc < KCS; kc++) u[kc] = adaptation[kc] = 0, wait[kc] = wait_for(&own);
        for (int step = 0; step < STEPS; step++) {
            const float threshold = 1.15f + level;
            level *= 0.99f;
            for (int start = 0; start < KCS; start += BLOCK) {
                int any = 0;
                for (int kc = start; kc < start + BLOCK; kc++) {
                    const float drive = (u[kc] - adaptation[kc] - threshold) * (1.442695f / 0.03f);
                    const float used = 0.1f * power_of_2(fminf(fmaxf(drive, -60), 28));
                    wait[kc] -= used * (1 + 0.5f * used);
                    u[kc] *= 0.98f;
                    adaptation[kc] *= 0.995f;
                    any |= wait[kc] < 0;
                }
                for (int kc = start; any && kc < start + BLOCK; kc++)
                    if (wait[kc] < 0) {
                        spikes[count++] = ((int64_t)trial * STEPS + step) * KCS + kc;
                        adaptation[kc] += 0.12f, level += 0.004f, wait[kc] = wait_for(&own);
                    }
            }
            const float *chance = step < ONSET ? resting : chances + trial * PNS;
            int32_t fires[PNS], firing[PNS], n = 0;
            for (int pn = 0; pn < PNS; pn++)
                fires[pn] = (int32_t)((streams[pn] = next(streams[pn])) >> 1) < chance[pn] * 0x1p31f;
            for (int pn = 0; pn < PNS; pn++) firing[n] = pn, n += fires[pn];
            while (n--)
                for (int s = first[firing[n]]; s < first[firing[n] + 1]; s++) u[targets[s]] += jump;
            levels[trial * STEPS + step] = level;
        }
    }
    return count;
}

/* Kept apart, or GCC merges the passes of two spikes into one that gathers and is far slower. */
__attribute__((noinline)) static void add_row(const float *restrict row, float *restrict u) {
    for (int kc = 0; kc < KCS; kc++) u[kc] += row[kc];
}

/* Add a row of `weights`, PNs x KCs, to `u` for each PN spike. */
void add_rows(long spikes, const int32_t *pns, const float *weights, float *u) {
    for (long spike = 0; spike < spikes; spike++) add_row(weights + (size_t)pns[spike] * KCS, u);
}
