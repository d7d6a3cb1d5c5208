FROM rust:1.95-bookworm AS build
WORKDIR /trunkline
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# The user and the directories are those of the apache/kafka image. Group 0 may write too, for platforms that choose
# the user themselves.
RUN useradd --uid 1000 --create-home appuser \
 && install -d -o appuser -g root -m 775 /var/lib/kafka/data /etc/kafka/secrets /mnt/shared/config
COPY --from=build /usr/local/bin/trunkline /usr/local/bin/
COPY config/container/ /etc/trunkline/
USER 1000
VOLUME ["/var/lib/kafka/data", "/etc/kafka/secrets", "/mnt/shared/config"]
EXPOSE 9092 9644
ENTRYPOINT ["/etc/trunkline/entrypoint"]
