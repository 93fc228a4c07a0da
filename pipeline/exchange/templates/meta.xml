<?xml version="1.0" encoding="UTF-8"?>
<archive xmlns="http://rs.tdwg.org/dwc/text/" metadata="eml.xml">
{% for file_name, row_type, terms in files %}
{% set element = "core" if loop.first else "extension" %}
  <{{ element }} rowType="{{ row_type }}" encoding="UTF-8" fieldsTerminatedBy="," linesTerminatedBy="\n" fieldsEnclosedBy="&quot;" ignoreHeaderLines="1">
    <files><location>{{ file_name }}</location></files>
    <{{ "id" if loop.first else "coreid" }} index="0"/>
{% for term in terms %}
{% if element == "core" or not loop.first %}
    <field index="{{ loop.index0 }}" term="{{ term }}"/>
{% endif %}
{% endfor %}
  </{{ element }}>
{% endfor %}
</archive>
