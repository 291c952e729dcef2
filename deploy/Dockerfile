# From the repository's root: docker build --file deploy/Dockerfile --tag weir:0.1.0 .
FROM rust:1.100-bookworm AS build
WORKDIR /weir
COPY . .
RUN cargo build --release --locked --package weir

FROM debian:bookworm-slim
# nats-server is for `weir up`; the separate services do without it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates nats-server tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 --mode 0700 /var/lib/weir
COPY --from=build /weir/target/release/weir /usr/bin/weir
USER 65532:65532
ENV WEIR_DATA_DIR=/var/lib/weir
VOLUME /var/lib/weir
EXPOSE 7460 7461
ENTRYPOINT ["weir"]
CMD ["up"]
