"""`finwake live`."""

from typing import Any

import click

from finwake.pipeline.cli.live_options import (
    DEFAULT_DIVES_DIRECTORY,
    LiveOptions,
    duration_option,
    http_option,
    record_live_dive,
    reserve_option,
)
from finwake.pipeline.cli.options import (
    PATH_TYPE,
    discovery_options,
    method_options,
    output_options,
)
from finwake.pipeline.cli.species_options import classifier_option


@click.command()
@click.argument("url", default="rtp://0.0.0.0:5700", envvar="FINWAKE_CAMERA")
@discovery_options
@click.option(
    "--mavlink",
    default="udpin:0.0.0.0:14551",
    metavar="URL",
    help="udpin:HOST:PORT listens; udpout:HOST:PORT and tcp:HOST:PORT dial; or none.",
)
@click.option(
    "--mqtt",
    metavar="URL",
    envvar="FINWAKE_MQTT",
    help="A broker: mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX].",
)
@http_option
@click.option("--feed", metavar="HOST:PORT", help="Publish each frame's tracks here, by ZeroMQ.")
@click.option("--current", type=PATH_TYPE, help="A CSV of the water's current: utc, current_m_s.")
@click.option(
    "--pilot-stream",
    metavar="PORT|URL",
    help="Tell QGroundControl to show this video.  [default: it keeps its own source]",
)
@classifier_option
@reserve_option
@duration_option
@method_options
@output_options("The dive directory.  [default: a new one in dives/, named for the UTC time]")
def live(**arguments: Any) -> None:
    """Track fish in live video, record the dive, and serve the pilot's console.

    URL is rtp://HOST:PORT to listen at (by default, port 5700), rtsp://..., or /dev/videoN.
    """
    options = LiveOptions(**arguments)
    from finwake.pipeline.gateway.endpoints import (
        Endpoints,
        open_mavlink_endpoint,
        open_publisher_socket,
        open_stream_source,
        parse_mqtt_url,
        resolve_pilot_stream,
    )
    from finwake.pipeline.species.classifier_file import read_classifier
    from finwake.pipeline.telemetry.reader import read_water_current
    from finwake.pipeline.web.endpoint import HttpEndpoint

    camera = open_stream_source(options.url)
    endpoints = Endpoints(
        species_training_set=read_classifier(options.classifier) if options.classifier else None,
        mqtt=parse_mqtt_url(options.mqtt) if options.mqtt else None,
        pilot_stream=resolve_pilot_stream(options.pilot_stream, camera),
        telemetry_lookup=read_water_current(options.current) if options.current else None,
        mavlink=open_mavlink_endpoint(options.mavlink),
        publisher_socket=open_publisher_socket(options.feed) if options.feed else None,
        dives_directory=None if options.out else DEFAULT_DIVES_DIRECTORY,
        console=HttpEndpoint.open(options.http),
    )
    record_live_dive(camera, endpoints, options)
