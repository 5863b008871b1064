{# The whole program: Brian2's arrays, its code for each part, and a loop over its schedule. #}
{% include 'prelude.cpp' %}

namespace brian {
{% for name, type, size in fixed %}
alignas(64) static {{type}} {{name}}[{{size}}];
{% endfor %}
{% for name, type in growing %}
static std::vector<{{type}}> {{name}};
{% endfor %}
{% for table in tables %}
static std::vector<double> _table_{{table}};
static double* {{table}}_values;
{% endfor %}
static int64_t _trials[1], _trial_steps[1];
}

{# Each piece has its own copy of Brian2's helper functions. One that could read a value once for
   all cells has a second version, which does so. #}
{% for name, code in pieces.items() %}
{% for version in ['false'] + ['true'] * ('_alike' in code) %}
namespace {{name}}_{{version}} {
constexpr bool _alike = {{version}};
{{code}}
}
{% endfor %}
{% endfor %}

int main() {
    using namespace brian;
    _require(_file = fopen("inputs", "rb"), "opening the inputs");
    {% for name in inputs %}
    _read({{name}});
    {% endfor %}
    {% for table in tables %}
    {{table}}_values = _table_{{table}}.data();
    {% endfor %}
    {% for name, size in counting %}
    for (int32_t _cell = 0; _cell < {{size}}; _cell++) {{name}}[_cell] = _cell;
    {% endfor %}
    {% for own in projections %}
    {{array(own, 'N')}}[0] = {{array(own, '_synaptic_pre')}}.size();
    {% for variable in own._registered_variables | map(attribute='name') | sort if variable != 'delay' %}
    {{array(own, variable)}}.resize({{array(own, 'N')}}[0]);
    {% endfor %}
    {% for count, cells, group in [('N_outgoing', '_synaptic_pre', own.source),
                                   ('N_incoming', '_synaptic_post', own.target)] %}
    {{array(own, count)}}.resize({{group.N}});
    for (const int32_t _cell : {{array(own, cells)}}) {{array(own, count)}}[_cell]++;
    {% endfor %}
    {% endfor %}

    bool _alike = true;
    {% for name in alike.constants | map('container') %}
    for (const auto _value : {{name}}) _alike &= _value == {{name}}[0];
    {% endfor %}
    {% for own in projections if own.name in alike.sums.values() %}
    _alike &= {{array(own, 'N')}}[0] == {{own.target.N}};
    {% endfor %}

    {{array(clock, 'dt')}}[0] = {{dt}};
    for (int64_t _trial = 0; _trial < _trials[0] && !_stopped; _trial++) {
        for (int64_t _step = 0; _step < _trial_steps[0] && !_stopped; _step++) {
            {% for name, code in pieces.items() %}
            {% if '_alike' in code %}
            if (_alike) {{name}}_true::_run();
            else
            {% endif %}
            {{name}}_false::_run();
            {% endfor %}
            {{array(clock, 't')}}[0] = ++{{array(clock, 'timestep')}}[0] * {{dt}};
            {% if not single %}
            // A reset could hide a cell's NaN before the trial ends. The processor notes each new one.
            if (fetestexcept(FE_INVALID)) {
                {% for own in floats if not own.dynamic %}
                _stopped |= _has_nan({{own | container}}, {{own.size}});
                {% endfor %}
                feclearexcept(FE_INVALID);
            }
            {% endif %}
        }
        {% for own in floats %}
        {% set name = own | container %}
        _stopped |= !_is_finite({{name ~ '.data(), ' ~ name ~ '.size()' if own.dynamic else name ~ ', ' ~ own.size}});
        {% endfor %}
        // For the progress bar. It also ends the program if its parent is gone.
        putchar('.');
        fflush(stdout);
    }

    _require(_file = fopen("outputs", "wb"), "opening the outputs");
    {% for name in outputs %}
    _write({{name}});
    {% endfor %}
    fclose(_file);
}
