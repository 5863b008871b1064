{# One piece of a step, without the headers that Brian2's own template has for a file to itself. #}
{% macro cpp_file() %}
{{support_code_lines|autoindent}}
{{hashdefine_lines|autoindent}}

void _run()
{
    using namespace brian;
    %CONSTANTS%
    {{pointers_lines|autoindent}}

    {% block maincode %}
    {% endblock %}
}
{% endmacro %}

{# Brian2 asks for these too, and the program has no use for them. #}
{% macro h_file() %}{% endmacro %}
{% macro before_run_cpp_file() %}EMPTY_CODE_BLOCK{% endmacro %}
{% macro after_run_cpp_file() %}EMPTY_CODE_BLOCK{% endmacro %}
