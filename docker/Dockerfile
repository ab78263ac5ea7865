# From the repository's root: docker build -f docker/Dockerfile -t tallyfold .

# This image has the C toolchain, make and perl that the bundled C libraries need.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin tallyfold \
    && strip -o /tallyfold target/release/tallyfold

# The C runtime and CA certificates, with no shell. Everything else is linked in.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /tallyfold /usr/local/bin/tallyfold
ENV TALLYFOLD_CONFIG=/etc/tallyfold/tallyfold.toml \
    SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65532:65532
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/tallyfold"]
CMD ["run"]
