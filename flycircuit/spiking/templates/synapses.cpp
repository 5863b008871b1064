{# Runs a pathway's own statements for each event. The synapses are sorted by source and have no
   delay, so a source's synapses are one stretch. If it reaches every target, no lookup is needed. #}
{# USES_VARIABLES { _synaptic_pre, _synaptic_post } #}
{% extends 'common_synapses.cpp' %}

{% block maincode %}
    {% set _cells = get_array_name(pathway.synapse_sources, access_data=False) %}
    {% set _n_cells, _n_others = pathway.source.N, pathway.target.N %}
    {% set _is_pre = pathway.prepost == 'pre' %}
    // Cell c has the synapses from _first[c] up to _first[c + 1], in the order of _sorted.
    static const std::vector<size_t> _first = _stretches({{_cells}}, {{_n_cells}});
    {% if not _is_pre %}
    static std::vector<int32_t> _sorted;
    if (_sorted.empty())
    {
        std::vector<size_t> _next(_first);
        _sorted.resize({{_cells}}.size());
        for (size_t _s = 0; _s < _sorted.size(); _s++) _sorted[_next[{{_cells}}[_s]]++] = _s;
    }
    {% endif %}

    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    const int32_t* _events = {{get_array_name(pathway.source.variables[pathway.eventspace_name], access_data=False)}};
    for (int32_t _event = 0; _event < _events[{{_n_cells}}]; _event++)
    {
        const int32_t _cell = _events[_event];
        const size_t _start = _first[_cell], _stop = _first[_cell + 1];
        const _Known {{_synaptic_pre if _is_pre else _synaptic_post}} = {_cell};
        if ({{'_stop - _start' if _is_pre else _cells ~ '.size()'}} == {{_n_others if _is_pre else _n_others * _n_cells}})
        {
            for (int32_t _other = 0; _other < {{_n_others}}; _other++)
            {
                const size_t _idx = {{'_start + _other' if _is_pre else '(size_t)_other * %d + _cell' % _n_cells}};
                const _Known {{_synaptic_post if _is_pre else _synaptic_pre}} = {_other};
                {{vector_code|autoindent}}
            }
            continue;
        }
        #pragma GCC unroll 4
        for (size_t _place = _start; _place < _stop; _place++)
        {
            const size_t _idx = {{'_place' if _is_pre else '_sorted[_place]'}};
            {{vector_code|autoindent}}
        }
    }
{% endblock %}
