FROM python:3.11-slim-bookworm AS build
WORKDIR /source
# ObsPy has no wheel for arm64, and is compiled there. The compiler stays in this stage.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# The installer has an environment of its own, so that it stays in this stage too.
RUN python -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv \
    && python -m venv --without-pip /opt/demur
ENV INSTALL="/opt/uv/bin/uv pip install --python /opt/demur/bin/python --no-cache --system-certs"
# The dependencies alone come first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
# Three things are never used: the libraries' own tests, ONNX Runtime's second copy of itself for
# C programs, and symbols for debugging. A library that a wheel has patched to find its bundled
# dependencies keeps its symbols, since strip can damage such a file.
RUN $INSTALL -c constraints.txt -r pyproject.toml \
        --extra onnx --extra text --extra postgres --extra seismic \
    && find /opt/demur -type d -name tests -prune -exec rm -r {} + \
    && find /opt/demur -name 'libonnxruntime.so*' -delete \
    && find /opt/demur -name '*.so' -not -path '*.libs/*' \
        -exec sh -c 'readelf -d "$1" | grep -q PATH || strip --strip-unneeded "$1"' - {} \; \
    && python -m compileall -q -j 0 /opt/demur/lib
COPY . .
RUN $INSTALL --no-deps . && python -m compileall -q /opt/demur/lib/*/site-packages/demur

FROM python:3.11-slim-bookworm
RUN useradd --uid 1000 --create-home demur \
    && install -d -o demur -g demur -m 700 /data \
    && install -d -o demur -g demur /var/cache/demur
COPY --from=build /opt/demur /opt/demur
ENV PATH=/opt/demur/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/demur \
    DEMUR_DATA_DIR=/data \
    DEMUR_HOST=0.0.0.0
USER 1000
WORKDIR /data
# Compile the kernels now, not at every start. They are compiled again on another kind of CPU.
RUN python -m demur.app.server.warmup
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=5s --start-period=300s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(p if (p := os.getenv('DEMUR_PORT', '')).isdigit() else 8000)); c.request('GET', '/health/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["demur"]
CMD ["serve"]
