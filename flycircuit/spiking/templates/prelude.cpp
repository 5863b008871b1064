// What Brian2's generated code needs, and the few functions that we replace so that loops vectorise.
// Few headers, since parsing <iostream> or <random> would take longer than the rest of a build.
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

// Brian2's own clip and timestep go through double and int64, which halves a loop's width or worse.
template <typename T> static inline T _own_clip(T value, double least, double most) {
    return value < least ? least : value > most ? most : value;
}
static inline float _own_clip(float value, float least, float most) {
    return fminf(fmaxf(value, least), most);
}
static inline double _own_timestep(double t, double dt) { return trunc(t / dt + 1e-3); }

// 2^x = 2^n 2^f, with a polynomial for 2^f, for x from -125 to 127. The C library's exp is a call,
// which keeps a loop's variables out of the registers.
static inline float _power_of_2(float x) {
    const float n = rintf(x), f = x - n;
    float power = 1.0f + f * (0.693146856f + f * (0.240222379f + f * (0.0555089306f
                       + f * (0.00967170722f + f * 0.00132186773f))));
    uint32_t bits;
    memcpy(&bits, &power, sizeof bits);
    bits += (uint32_t)(int32_t)n << 23;  // adds n to the float's exponent
    memcpy(&power, &bits, sizeof power);
    return power;
}

// A clip that is put off, so that exp(clip(...)) can clip once, to the tighter of their bounds.
struct _Bounded {
    float value, least, most;
    operator float() const { return _own_clip(value, least, most); }
};
static inline _Bounded _bounded(float value, float least, float most) { return {value, least, most}; }
template <typename T> static inline T _bounded(T value, double least, double most) {
    return _own_clip(value, least, most);
}

// Its relative error is under 3e-7 + 1e-7 |x|. It goes no lower than 3e-38, nor higher than 2e38.
static inline float _own_exp(_Bounded x) {
    const float log2_e = 1.44269504f;
    const float least = _own_clip(x.least * log2_e, -125.0f, 127.0f);
    const float most = _own_clip(x.most * log2_e, -125.0f, 127.0f);
    return _power_of_2(_own_clip(x.value * log2_e, least, most));
}
static inline float _own_exp(float x) { return _own_exp(_Bounded{x, -100, 100}); }
template <typename T> static inline double _own_exp(T x) { return exp((double)x); }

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
static void _read(void* array, size_t room, size_t bytes) {
    _require(!bytes || (bytes == room && fread(array, bytes, 1, _file)), "reading the inputs");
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
