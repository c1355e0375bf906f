# docker build -t nybble .
# docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/data" nybble run night.toml

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path loader --root /usr/local

FROM debian:bookworm-slim
# For TLS, for schedules and `timezone`, and for Kerberos.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --home-dir /data --uid 1000 nybble
COPY --from=build /usr/local/bin/nybble /usr/local/bin/nybble
USER nybble
WORKDIR /data
ENTRYPOINT ["nybble"]
CMD ["--help"]
