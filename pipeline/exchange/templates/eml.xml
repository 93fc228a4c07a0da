<?xml version="1.0" encoding="UTF-8"?>
{% macro list_parties(element) %}
{% for observer in observers %}
    <{{ element }}><individualName><surName>{{ observer }}</surName></individualName></{{ element }}>
{% else %}
    <{{ element }}><positionName>Not stated</positionName></{{ element }}>
{% endfor %}
{% endmacro %}
<eml:eml xmlns:eml="eml://ecoinformatics.org/eml-2.1.1" packageId="{{ title }}" system="finwake" scope="system" xml:lang="en">
  <dataset>
    <title>{{ title }}</title>
{{ list_parties("creator") }}
    <pubDate>{{ today }}</pubDate>
    <abstract>
      <para>Counts of fish in {{ samples | length }} underwater video samples, made with Finwake {{ version }}. The count of a deployment is MaxN, the highest number of a taxon in one frame. The count of a transect is the number of fish that crossed a line in the frame. Fish that were not named are recorded as Pisces. The identificationVerificationStatus of each occurrence states whether a person named all of its fish or signed off their count.</para>
    </abstract>
    <coverage>
      <geographicCoverage>
        <geographicDescription>The bounding box of the samples' positions.</geographicDescription>
        <boundingCoordinates>
          <westBoundingCoordinate>{{ "%.7f" | format(samples.longitude_deg.min()) }}</westBoundingCoordinate>
          <eastBoundingCoordinate>{{ "%.7f" | format(samples.longitude_deg.max()) }}</eastBoundingCoordinate>
          <northBoundingCoordinate>{{ "%.7f" | format(samples.latitude_deg.max()) }}</northBoundingCoordinate>
          <southBoundingCoordinate>{{ "%.7f" | format(samples.latitude_deg.min()) }}</southBoundingCoordinate>
        </boundingCoordinates>
      </geographicCoverage>
      <temporalCoverage>
        <rangeOfDates>
          <beginDate><calendarDate>{{ samples.start_utc.min().date() }}</calendarDate></beginDate>
          <endDate><calendarDate>{{ samples.end_utc.max().date() }}</calendarDate></endDate>
        </rangeOfDates>
      </temporalCoverage>
    </coverage>
{{ list_parties("contact") }}
  </dataset>
</eml:eml>
