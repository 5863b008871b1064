{# Appends each step's values to one array, where Brian2 would allocate a row for each step. #}
{# USES_VARIABLES { _indices } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    const size_t _vectorisation_idx = -1;
    {{scalar_code|autoindent}}
    for (size_t _place = 0; _place < _num_indices; _place++)
    {
        const size_t _idx = {{_indices}}[_place];
        {{vector_code|autoindent}}
        {% for name, variable in _recorded_variables.items() %}
        {{get_array_name(variable, access_data=False)}}.push_back(_to_record_{{name}});
        {% endfor %}
    }
{% endblock %}
