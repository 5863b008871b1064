{# Sums over synapses, source by source. If a source reaches every target, the loop vectorises. #}
{# USES_VARIABLES { N, _synaptic_pre, _synaptic_post } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    {% set _sums, _n_sources, _n_targets = get_array_name(_target_var), owner.source.N, owner.target.N %}
    {% set _cell = get_array_name(_index_var) ~ '[_idx]' %}
    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}
    if ({{N}} == {{_n_sources * _n_targets}})
    {
        {# One source sets each target's sum, which then need not be cleared first. #}
        {% set _sets = _n_sources == 1 and _index_var.name == '_synaptic_post' %}
        {% set _once = _target_var in generator.homogeneous.sums %}
        {% if not _sets %}
        memset({{_sums}}, 0, {{_target_var.size}} * sizeof *{{_sums}});
        {% endif %}
        for (int32_t _source = 0; _source < {{_n_sources}}; _source++)
            for (int32_t _target = 0; _target < {{'(_homogeneous ? 1 : %d)' % _n_targets if _once else _n_targets}}; _target++)
            {
                const size_t _idx = (size_t)_source * {{_n_targets}} + _target;
                const _Known {{_synaptic_pre}} = {_source}, {{_synaptic_post}} = {_target};
                {{vector_code|autoindent}}
                {{_sums}}[{{_cell}}] {{'=' if _sets else '+='}} _synaptic_var;
            }
        return;
    }
    memset({{_sums}}, 0, {{_target_var.size}} * sizeof *{{_sums}});
    for (int32_t _idx = 0; _idx < {{N}}; _idx++)
    {
        {{vector_code|autoindent}}
        {{_sums}}[{{_cell}}] += _synaptic_var;
    }
{% endblock %}
