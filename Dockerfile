# Every command runs on the builder's own architecture, because an emulated compiler is many times slower.
FROM --platform=$BUILDPLATFORM rust:1.95-slim-bookworm AS build
ARG TARGETARCH

# This installs the target's standard library and C compiler, and has cargo use them. ring and mimalloc are partly C.
RUN set -eu; \
    case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "raymesh builds for amd64 and arm64, not for '$TARGETARCH'" >&2; exit 1 ;; \
    esac; \
    if [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
      apt-get update --quiet; \
      apt-get install --quiet --yes --no-install-recommends \
        "gcc-$(echo "$cpu" | tr _ -)-linux-gnu" "libc6-dev-$TARGETARCH-cross"; \
    fi; \
    target=$cpu-unknown-linux-gnu; \
    rustup target add "$target"; \
    printf '%s\n' "build.target = '$target'" "target.$target.linker = '$cpu-linux-gnu-gcc'" >"$CARGO_HOME/config.toml"

# This unpacks the target's glibc and libgcc into /runtime, less the character sets, which raymesh never converts.
# They are not linked statically, because the same binary is the released CLI, and a static glibc crashes on a host
# whose nsswitch.conf names a module such as myhostname. Scanners find their versions in status.d and os-release.
WORKDIR /packages
RUN set -eu; \
    dpkg --add-architecture "$TARGETARCH"; \
    apt-get update --quiet; \
    mkdir -p /runtime/etc /runtime/var/lib/dpkg/status.d; \
    for package in libc6 libgcc-s1 gcc-12-base; do \
      apt-get download --quiet "$package:$TARGETARCH"; \
      dpkg --extract "$package"_*.deb /runtime; \
      dpkg --field "$package"_*.deb >"/runtime/var/lib/dpkg/status.d/$package"; \
    done; \
    cp /etc/os-release /runtime/etc/; \
    rm -r /runtime/usr/lib/*/gconv

WORKDIR /src
COPY . .
RUN cargo build --locked --release && cp target/*/release/raymesh /raymesh

# A release exports this stage, so that its Linux CLI is the very binary of the image.
FROM scratch AS cli
COPY --from=build /raymesh /

FROM scratch
LABEL org.opencontainers.image.title="raymesh" \
      org.opencontainers.image.description="Runs unedited KubeRay workloads in an Istio mesh with STRICT mTLS" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /runtime /
COPY --from=build /raymesh /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/raymesh"]
