# From the root of a checkout:
#
#     docker build -f deploy/Dockerfile -t takt:0.1.0 .
#
# To compile nothing, add --build-context programs=FOLDER, with a folder that deploy/gather filled,
# such as bin/ of the release archive.

ARG RUST_IMAGE=rust:1.100.1-bookworm
ARG BASE_IMAGE=debian:12.12-slim

FROM ${RUST_IMAGE} AS build
# `takt setup` has pip fetch ONNX Runtime.
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --locked --release --workspace --bins && deploy/gather target/release /programs

FROM scratch AS programs
COPY --from=build /programs /

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --home-dir /var/lib/takt --shell /usr/sbin/nologin takt \
    && install -d -o takt -g takt /var/lib/takt
COPY --from=programs / /usr/local/bin/
LABEL org.opencontainers.image.title="Takt" \
      org.opencontainers.image.description="Watches factory machines, and acts in time"
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /var/lib/takt
ENTRYPOINT ["takt"]
CMD ["--help"]
