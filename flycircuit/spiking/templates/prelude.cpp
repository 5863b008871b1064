// What Brian2's generated code needs, and the few functions that we replace so that loops vectorise.
// Few headers, since parsing <iostream> or <random> would take longer than the rest of a build.
#include <cfenv>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <math.h>
#include <stdlib.h>
#include <vector>

static bool _stopped = false;

template <typename T> static inline int int_(T value) { return (int)value; }

// The C library's exp is a call, which keeps a loop from vectorising. This one is within two units
// of the last place: e^x = 2^n e^r, with Taylor's series for e^r.
static inline double _own_exp(double x) {
    const double bounded = x < -746 ? -746 : x > 710 ? 710 : x;  // where it is 0 and inf already
    const double n = rint(bounded * 1.4426950408889634), half = rint(n / 2);
    const double r = bounded - n * 0.693147180369123816490 - n * 1.90821492927058770002e-10;
    const double r2 = r * r, r4 = r2 * r2;
    const double low = 1. / 2 + r * (1. / 6) + r2 * (1. / 24 + r * (1. / 120));
    const double middle = 1. / 720 + r * (1. / 5040) + r2 * (1. / 40320 + r * (1. / 362880));
    const double high = 1. / 3628800 + r * (1. / 39916800)
                      + r2 * (1. / 479001600 + r * (1. / 6227020800));
    const auto power_of_2 = [](double whole) {
        union { double number; uint64_t bits; } power = {whole + (1023 + 4503599627370496.0)};
        power.bits <<= 52;  // the sum's low bits become the exponent
        return power.number;
    };
    // In two factors, since 2^n alone may be out of range.
    return (1 + (r + r2 * (low + r4 * (middle + r4 * high)))) * power_of_2(half) * power_of_2(n - half);
}

// What follows is for statements in single precision.
static inline float _as_float(double value) { return value; }
template <typename T> static inline T _as_float(T value) { return value; }

static inline float _float_clip(float value, float least, float most) {
    return fminf(fmaxf(value, least), most);
}

// exp(clip(x, least, most)), as 2^n 2^f with a polynomial for 2^f. Its relative error is under
// 3e-7 + 1e-7 |x|. It goes no lower than 3e-38, nor higher than 2e38.
static inline float _float_exp(float x, float least = -100, float most = 100) {
    const float log2_e = 1.44269504f;
    const float exponent = _float_clip(x * log2_e, _float_clip(least * log2_e, -125, 127),
                                       _float_clip(most * log2_e, -125, 127));
    const float n = rintf(exponent), f = exponent - n;
    float power = 1.0f + f * (0.693146856f + f * (0.240222379f + f * (0.0555089306f
                       + f * (0.00967170722f + f * 0.00132186773f))));
    uint32_t bits;
    memcpy(&bits, &power, sizeof bits);
    bits += (uint32_t)(int32_t)n << 23;  // adds n to the float's exponent
    memcpy(&power, &bits, sizeof power);
    return power;
}

// These go by the bits, since the flags for single precision let the compiler assume finite numbers.
template <typename Bits, typename T> static bool _any_above(const T* values, size_t count, Bits most) {
    Bits found = 0;
    for (size_t at = 0; at < count; at++) {
        Bits bits;
        memcpy(&bits, values + at, sizeof bits);
        found |= (Bits)(bits << 1) >> 1 > most;  // without the sign
    }
    return found;
}
static bool _has_nan(const double* values, size_t count) {
    return _any_above<uint64_t>(values, count, 0x7FF0000000000000);
}
static bool _is_finite(const double* values, size_t count) {
    return !_any_above<uint64_t>(values, count, 0x7FF0000000000000 - 1);
}
static bool _is_finite(const float* values, size_t count) {
    return !_any_above<uint32_t>(values, count, 0x7F800000 - 1);
}

// Where each cell's synapses begin, once they are sorted by that cell. The last entry is their end.
static std::vector<size_t> _stretches(const std::vector<int32_t>& cells, int32_t count) {
    std::vector<size_t> first(count + 1);
    for (const int32_t cell : cells) first[cell + 1]++;
    for (int32_t cell = 0; cell < count; cell++) first[cell + 1] += first[cell];
    return first;
}

// Shadows a table of synapses' cells where the cell is known, so that no lookup hides it.
struct _Known {
    int32_t cell;
    int32_t operator[](size_t) const { return cell; }
};

// Shadows not_refractory where it is known to be true, so that the compiler drops its tests.
struct _Ready {
    char entry;
    char& operator[](size_t) { return entry = true; }
};

// The files "inputs" and "outputs" are series of arrays, each after its length in bytes.
static FILE* _file;
static void _require(bool done, const char* fault) {
    if (!done) exit(printf("Error %s\n", fault) > 0);
}
static size_t _next_length() {
    int64_t bytes;
    _require(fread(&bytes, sizeof bytes, 1, _file), "reading the inputs");
    return bytes;
}
static void _read(void* array, size_t capacity, size_t bytes) {
    _require(!bytes || (bytes == capacity && fread(array, bytes, 1, _file)), "reading the inputs");
}
template <typename T> static void _read(std::vector<T>& array) {
    const size_t bytes = _next_length();
    array.resize(bytes / sizeof(T));
    _read(array.data(), array.size() * sizeof(T), bytes);
}
template <typename T, size_t size> static void _read(T (&array)[size]) {
    _read(array, sizeof array, _next_length());
}
static void _write(const void* array, int64_t bytes) {
    fwrite(&bytes, sizeof bytes, 1, _file);
    fwrite(array, 1, bytes, _file);
}
template <typename T> static void _write(const std::vector<T>& array) {
    _write(array.data(), array.size() * sizeof(T));
}
template <typename T, size_t size> static void _write(const T (&array)[size]) {
    _write(array, sizeof array);
}
