{# Reads the synapses from a file at run time, so that their number is not compiled in. The file
   has every source, and then every target. #}
{# USES_VARIABLES { _synaptic_pre, _synaptic_post, N_incoming, N_outgoing, N,
                    sources, targets, _source_offset, _target_offset } #}
{# WRITES_TO_READ_ONLY_VARIABLES { _synaptic_pre, _synaptic_post, N_incoming, N_outgoing, N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    std::ifstream _file("{{owner.name}}.ends", std::ios::binary | std::ios::ate);
    const size_t _count = _file.tellg() / (2 * sizeof(int32_t));
    {% for name in owner._registered_variables | variables_to_array_names(access_data=False) | sort %}
    {{name}}.resize(_count);
    {% endfor %}
    _file.seekg(0);
    _file.read((char*){{_dynamic__synaptic_pre}}.data(), _count * sizeof(int32_t));
    _file.read((char*){{_dynamic__synaptic_post}}.data(), _count * sizeof(int32_t));
    {{_dynamic_N_outgoing}}.resize({{owner.source.N}});
    {{_dynamic_N_incoming}}.resize({{owner.target.N}});
    for (const int32_t _cell : {{_dynamic__synaptic_pre}}) {{_dynamic_N_outgoing}}[_cell]++;
    for (const int32_t _cell : {{_dynamic__synaptic_post}}) {{_dynamic_N_incoming}}[_cell]++;
    {{N}} = _count;
{% endblock %}
