"""The stage that serves external clients: the console, MAVLink, MQTT and ZeroMQ subscribers."""
