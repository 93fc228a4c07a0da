# From the repository's root, for either processor:
#   docker buildx build --platform linux/amd64,linux/arm64 -f deploy/Dockerfile -t finwake .
FROM python:3.14-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/finwake && /opt/finwake/bin/pip install --no-cache-dir /source

FROM python:3.14-slim-trixie
COPY --from=build /opt/finwake /opt/finwake
RUN useradd --uid 1000 --home-dir /data --create-home finwake
ENV PATH=/opt/finwake/bin:$PATH PYTHONUNBUFFERED=1
USER 1000
WORKDIR /data
VOLUME /data
EXPOSE 8090/tcp 5700/udp 14551/udp
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8090/healthz', timeout=5)"]
ENTRYPOINT ["finwake"]
CMD ["live", "--http", "0.0.0.0:8090"]

# For BlueOS. Two cores and 1.5 GB at most, so that the autopilot always has its own.
LABEL version="0.1.0" type="tool" requirements="core >= 1.1" readme=""
LABEL tags='["video", "data-collection"]'
LABEL authors='[]'
LABEL company='{"name": "Finwake", "about": "", "email": ""}'
LABEL links='{}'
LABEL permissions='{\
  "ExposedPorts": {"8090/tcp": {}},\
  "HostConfig": {\
    "NetworkMode": "host",\
    "Binds": ["/usr/blueos/extensions/finwake:/data"],\
    "NanoCpus": 2000000000,\
    "Memory": 1610612736,\
    "ShmSize": 268435456,\
    "Init": true,\
    "CapDrop": ["ALL"]\
  }\
}'
