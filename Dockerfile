FROM python:3.13.7-slim-bookworm AS build
RUN python -m venv /opt/toolrein
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY rules rules
COPY proxy proxy
RUN /opt/toolrein/bin/pip install --no-cache-dir -c constraints.txt '.[azure,bedrock,postgres,slack,vertex]'

FROM python:3.13.7-slim-bookworm
# tini reaps the processes that an ended MCP server leaves.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from this folder.
RUN useradd --uid 10001 --create-home toolrein \
    && install -d -o toolrein -g toolrein -m 700 /var/lib/toolrein
COPY --from=build /opt/toolrein /opt/toolrein
ENV PATH=/opt/toolrein/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TOOLREIN_STORE=/var/lib/toolrein/toolrein.db
USER 10001
# Rules are read from /app/rules; if none are mounted, the starter rules apply.
WORKDIR /app
VOLUME /var/lib/toolrein
EXPOSE 8484 8485
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8485); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "-s", "--", "toolrein"]
CMD ["serve", "--host", "0.0.0.0"]
