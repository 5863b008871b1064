static inline double keyed_uniform(double key, int cell, int step) {
    uint64_t z = ((uint64_t)(uint32_t)cell << 32) | (uint32_t)step;
    z = z * 0x9E3779B97F4A7C15ULL + (int64_t)key;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    z = (z ^ (z >> 31)) >> 12 | 0x3FF0000000000000ULL;
    union { uint64_t bits; double from_1_to_2; } number = {z};  // a conversion would not vectorise
    return number.from_1_to_2 - (1 - 0.5 / 4503599627370496.0);
}
