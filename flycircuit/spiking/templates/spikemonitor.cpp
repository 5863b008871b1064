{# Records events until there are `capacity` of them, and then stops the run. With 0 it records
   none and lets the run go on, so that asking for a group's spikes needs no other program. #}
{# USES_VARIABLES { N, _clock_t, capacity } #}
{# WRITES_TO_READ_ONLY_VARIABLES { N } #}
{% extends 'common_group.cpp' %}

{% block maincode %}
    {% set _events = get_array_name(eventspace_variable) %}
    const int32_t _count = {{capacity}} ? {{_events}}[_num{{eventspace_variable.name}} - 1] : 0;
    for (int32_t _event = 0; _event < _count; _event++)
    {
        {{get_array_name(record_variables['i'], access_data=False)}}.push_back({{_events}}[_event]);
        {{get_array_name(record_variables['t'], access_data=False)}}.push_back({{_clock_t}});
    }
    {{N}} += _count;
    if (_count && {{N}} >= {{capacity}}) _stopped = true;
{% endblock %}
