FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
COPY --from=build /src/target/release/raymesh /raymesh
USER 65532:65532
ENTRYPOINT ["/raymesh"]
