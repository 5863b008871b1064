{# Tests 64 cells at a time in a loop that vectorises, and then looks for the few that passed. #}
{# USES_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    {% set _events = get_array_name(eventspace_variable) %}
    const int _vectorisation_idx = -1;
    {{scalar_code|autoindent}}
    int32_t _count = 0;
    const auto _fire = [&](int32_t _idx) {
        {{_events}}[_count++] = _idx;
        {% if _uses_refractory %}
        {{not_refractory}}[_idx] = false;
        {{lastspike}}[_idx] = {{t}};
        {% endif %}
    };

    {% if '_idx' in vector_code | join %}
    const auto _passes = [&](int32_t _idx) __attribute__((always_inline)) {
        {{vector_code|autoindent}}
        return _cond;
    };
    const auto _may_pass = [&](int32_t _idx) __attribute__((always_inline)) {
        {% if _uses_refractory %}
        _Ready {{not_refractory}};
        {% endif %}
        {{vector_code|autoindent}}
        return _cond;
    };
    const auto _search = [&](int32_t _first, int32_t _cells, int32_t _seen) __attribute__((always_inline)) {
        {% if 'keyed_uniform' not in vector_code | join %} {# which is too dear to draw twice #}
        decltype(_may_pass(0)) _any = 0;
        for (int32_t _cell = 0; _cell < _cells; _cell++) _any |= _may_pass(_first + _cell);
        if (!_any) return;
        {% endif %}
        union { uint64_t words[8]; char cells[64]; } _passed = {};
        for (int32_t _cell = 0; _cell < _cells; _cell++) _passed.cells[_cell] = _passes(_first + _cell);
        uint64_t _bits = 0;  // The product gathers the low bits of a word's bytes in its top byte.
        for (int _word = 0; _word < 8; _word++)
            _bits |= (_passed.words[_word] * 0x0102040810204080ULL >> 56) << (8 * _word);
        for (_bits &= ~0ULL << _seen; _bits; _bits &= _bits - 1) _fire(_first + __builtin_ctzll(_bits));
    };
    for (int32_t _first = 0; _first + 64 <= N; _first += 64) _search(_first, 64, 0);
    if (N < 64) _search(0, N, 0);
    else if (N % 64) _search(N - 64, 64, 64 - N % 64);  // a whole block, which overlaps the last
    {% else %}
    {{vector_code|autoindent}}
    if (_cond) for (int32_t _idx = 0; _idx < N; _idx++) _fire(_idx);
    {% endif %}
    {{_events}}[N] = _count;
{% endblock %}
