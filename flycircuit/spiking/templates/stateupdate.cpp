{# Brian2's loop, one for synapses that join every pair of cells, and one for blocks of cells of
   which none is refractory. #}
{# USES_VARIABLES { N } #}
{# ALLOWS_SCALAR_WRITE #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}
    {% if '_synaptic_pre' in owner.variables %}
    {% set _ends = owner.variables['_synaptic_pre'], owner.variables['_synaptic_post'] %}
    if ({{N}} == {{owner.source.N * owner.target.N}})  // with no lookups, the loop vectorises
    {
        for (int32_t _source = 0; _source < {{owner.source.N}}; _source++)
            for (int32_t _target = 0; _target < {{owner.target.N}}; _target++)
            {
                const size_t _idx = (size_t)_source * {{owner.target.N}} + _target;
                const _Known {{get_array_name(_ends[0])}} = {_source};
                const _Known {{get_array_name(_ends[1])}} = {_target};
                {{vector_code|autoindent}}
            }
        return;
    }
    {% endif %}
    const int _N = {{constant_or_scalar('N', variables['N'])}};
    int _first = 0;
    {% if has_fixed_period %}
    {% set _ready = get_array_name(owner.variables['not_refractory']) %}
    for (; _first + 32 <= _N; _first += 32)
    {
        char _all = true;
        for (int _cell = 0; _cell < 32; _cell++) _all &= {{_ready}}[_first + _cell];
        {% for _opening in ['if (_all)', 'else'] %}
        {{_opening}} for (int _cell = 0; _cell < 32; _cell++)
        {
            const int _idx = _first + _cell;
            {% if loop.first %}
            _Ready {{_ready}};
            {% endif %}
            {{vector_code|autoindent}}
        }
        {% endfor %}
    }
    {% endif %}
    for (int _idx = _first; _idx < _N; _idx++)
    {
        {{vector_code|autoindent}}
    }
{% endblock %}
