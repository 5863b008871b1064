{# Does nothing: synapses.cpp reads the spikes themselves, so there is no queue to fill. #}
{% extends 'common_group.cpp' %}
