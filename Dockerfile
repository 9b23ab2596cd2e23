FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/jetbridge .
RUN mkdir /out/data

# The binary with a shell, for the helpers in docker-compose.yml.
FROM busybox:1.37 AS tools
COPY --from=build /out/jetbridge /usr/local/bin/jetbridge

FROM scratch
# For jwks_url, the callback and NATS over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/jetbridge /usr/local/bin/jetbridge
COPY --from=build --chown=65532:65532 /out/data /data
# serve and health both read jetbridge.yaml here, if one is mounted.
WORKDIR /etc/jetbridge
USER 65532:65532
ENV JETBRIDGE_LISTEN=0.0.0.0:8080 JETBRIDGE_NATS_EMBEDDED_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/usr/local/bin/jetbridge", "health"]
ENTRYPOINT ["/usr/local/bin/jetbridge"]
CMD ["serve"]
