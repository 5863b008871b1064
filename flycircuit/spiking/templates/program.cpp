{# The whole program: Brian2's arrays, its code for each part, and a loop over its schedule. #}
{% include 'prelude.cpp' %}

namespace brian {
{% for variable, name in device.arrays.items() if variable not in growing %}
alignas(64) static {{variable.dtype | c_type}} {{name}}[{{variable.size}}];
{% endfor %}
{% for variable, name in growing.items() %}
static std::vector<{{variable.dtype | c_type}}> {{name}};
{% endfor %}
{% for table in shape.tables %}
static std::vector<double> _table_{{table}};
static double* {{table}}_values;
{% endfor %}
static int64_t _trials[1], _trial_steps[1];
}

{# Each piece has its own copy of Brian2's helper functions. One that could read a value once for
   all cells has a second version, which does so. #}
{% for name, code in pieces.items() %}
{% for version in ['false'] + ['true'] * ('_homogeneous' in code) %}
namespace {{name}}_{{version}} {
constexpr bool _homogeneous = {{version}};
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
    {% for table in shape.tables %}
    {{table}}_values = _table_{{table}}.data();
    {% endfor %}
    {% for variable, name, _ in device.arange_arrays %}
    for (int32_t _cell = 0; _cell < {{variable.size}}; _cell++) {{name}}[_cell] = _cell;
    {% endfor %}
    {% for synapses in projections %}
    {{array(synapses, 'N')}}[0] = {{array(synapses, '_synaptic_pre')}}.size();
    {% for variable in synapses._registered_variables | map(attribute='name') | sort if variable != 'delay' %}
    {{array(synapses, variable)}}.resize({{array(synapses, 'N')}}[0]);
    {% endfor %}
    {% for count, cells, group in [('N_outgoing', '_synaptic_pre', synapses.source),
                                   ('N_incoming', '_synaptic_post', synapses.target)] %}
    {{array(synapses, count)}}.resize({{group.N}});
    for (const int32_t _cell : {{array(synapses, cells)}}) {{array(synapses, count)}}[_cell]++;
    {% endfor %}
    {% endfor %}

    bool _homogeneous = true;
    {% for name in homogeneous.constants | map('container') %}
    for (const auto _value : {{name}}) _homogeneous &= _value == {{name}}[0];
    {% endfor %}
    {% for synapses in projections if synapses.name in homogeneous.sums.values() %}
    _homogeneous &= {{array(synapses, 'N')}}[0] == {{synapses.target.N}};
    {% endfor %}

    {{array(clock, 'dt')}}[0] = {{shape.dt}};
    for (int64_t _trial = 0; _trial < _trials[0] && !_stopped; _trial++) {
        for (int64_t _step = 0; _step < _trial_steps[0] && !_stopped; _step++) {
            {% for name, code in pieces.items() %}
            {% if '_homogeneous' in code %}
            if (_homogeneous) {{name}}_true::_run();
            else
            {% endif %}
            {{name}}_false::_run();
            {% endfor %}
            {{array(clock, 't')}}[0] = ++{{array(clock, 'timestep')}}[0] * {{shape.dt}};
            {% if not shape.single %}
            // A reset could hide a cell's NaN before the trial ends. The processor notes each new one.
            if (fetestexcept(FE_INVALID)) {
                {% for variable in floats if not variable.dynamic %}
                _stopped |= _has_nan({{variable | container}}, {{variable.size}});
                {% endfor %}
                feclearexcept(FE_INVALID);
            }
            {% endif %}
        }
        {% for variable in floats %}
        {% set name = variable | container %}
        _stopped |= !_is_finite({{name ~ '.data(), ' ~ name ~ '.size()' if variable.dynamic else name ~ ', ' ~ variable.size}});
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
