{# Runs a pathway's own statements for each event. The synapses are sorted by source and have no
   delay, so a source's synapses are one stretch. If it reaches every target, the loop vectorises. #}
{# USES_VARIABLES { _synaptic_pre, _synaptic_post } #}
{% extends 'common_synapses.cpp' %}

{% block maincode %}
    {% set _cells = get_array_name(pathway.synapse_sources, access_data=False) %}
    {% set _n_cells = pathway.source.N %}
    // Cell c has the synapses from _first[c] up to _first[c + 1], in the order of _sorted.
    static std::vector<size_t> _first;
    static std::vector<int32_t> _sorted;
    if (_first.empty())
    {
        _first.resize({{_n_cells}} + 1);
        for (const int32_t _cell : {{_cells}}) _first[_cell + 1]++;
        for (int32_t _cell = 0; _cell < {{_n_cells}}; _cell++) _first[_cell + 1] += _first[_cell];
        {% if pathway.prepost == 'post' %}
        std::vector<size_t> _next(_first);
        _sorted.resize({{_cells}}.size());
        for (size_t _s = 0; _s < _sorted.size(); _s++) _sorted[_next[{{_cells}}[_s]]++] = _s;
        {% endif %}
    }

    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}

    const int32_t* _events = {{get_array_name(pathway.source.variables[pathway.eventspace_name], access_data=False)}};
    for (int32_t _event = 0; _event < _events[{{_n_cells}}]; _event++)
    {
        const size_t _start = _first[_events[_event]], _stop = _first[_events[_event] + 1];
        {% if pathway.prepost == 'pre' %}
        if (_stop - _start == {{pathway.target.N}})
        {
            for (int32_t _target = 0; _target < {{pathway.target.N}}; _target++)
            {
                const size_t _idx = _start + _target;
                // Shadows the table of targets that the statements look _idx up in.
                const struct {
                    int32_t target;
                    int32_t operator[](size_t) const { return target; }
                } {{_synaptic_post}} = {_target};
                {{vector_code|autoindent}}
            }
            continue;
        }
        {% endif %}
        for (size_t _place = _start; _place < _stop; _place++)
        {
            const size_t _idx = {{'_place' if pathway.prepost == 'pre' else '_sorted[_place]'}};
            {{vector_code|autoindent}}
        }
    }
{% endblock %}
