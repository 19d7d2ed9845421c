# From the repository's root: docker build -f deploy/Dockerfile -t kt-gateway .
FROM python:3.11-slim-trixie AS build
# Such as `cluster`, or `cluster,semantic`.
ARG EXTRAS=""
WORKDIR /src
COPY . .
RUN python -m venv /opt/kt-gateway \
 && /opt/kt-gateway/bin/pip install --no-cache-dir --constraint deploy/constraints.txt \
    ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-trixie
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /data --no-create-home kt \
 && install -d -o kt -g kt -m 700 /data \
 && install -d /config
COPY --from=build /opt/kt-gateway /opt/kt-gateway
COPY --chmod=644 deploy/single/config/gateway.yaml /config/
ENV PATH=/opt/kt-gateway/bin:$PATH KT_HOME=/data
USER 10001
WORKDIR /config
VOLUME /data
EXPOSE 8750
# Not /readyz: a restart mends neither a platform nor a database that is down.
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8750, timeout=4); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# tini reaps what tools leave behind, and passes signals on.
ENTRYPOINT ["tini", "--", "kt-gateway"]
CMD ["serve"]
