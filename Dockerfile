FROM python:3.11-slim-bookworm AS build
WORKDIR /source
# ObsPy has no wheel for arm64, and is compiled there. The compiler stays in this stage.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
RUN python -m venv /opt/demur
ENV PATH=/opt/demur/bin:$PATH
# The dependencies alone come first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir uv \
    && uv pip install --python /opt/demur/bin/python --no-cache --system-certs --compile-bytecode \
        -c constraints.txt -r pyproject.toml \
        --extra onnx --extra text --extra postgres --extra cluster --extra seismic \
    && pip uninstall --yes uv
COPY . .
RUN pip install --no-cache-dir --no-deps .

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
