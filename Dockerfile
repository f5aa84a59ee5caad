# agentrun as the entrypoint, with claude and codex at the tested versions.
#   docker build -t agentrun .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs -ldflags '-s -w' -o /out/ ./cmd/...

FROM node:22-bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git procps ripgrep tesseract-ocr \
    && rm -rf /var/lib/apt/lists/*
COPY testdata/pins.txt /usr/local/share/agentrun/pins.txt
# claude's install script, which puts its native binary in place, is the only one needed.
RUN pin() { awk -v name="$1" '$1 == name { print $2 }' /usr/local/share/agentrun/pins.txt; } \
    && npm install --global --ignore-scripts --no-audit --no-fund "$(pin claude-new)" "$(pin codex-new)" \
    && node "$(npm root --global)/@anthropic-ai/claude-code/install.cjs" \
    && npm cache clean --force \
    && install -d -o node -g node /workspace \
    && chmod 1777 /home/node
COPY --from=build /out/ /usr/local/bin/

# HOME is set for a --user with no passwd entry, and a new volume there takes its mode, so any user can write it.
# CLAUDE_CONFIG_DIR keeps all of claude's state in one folder, which the sandbox can let it write.
# A container's /tmp and /dev/shm are private already, so the sandbox opens them.
ENV HOME=/home/node CLAUDE_CONFIG_DIR=/home/node/.claude DISABLE_AUTOUPDATER=1 AGENTRUN_ALLOW_WRITE=/tmp:/dev/shm
USER 1000:1000
WORKDIR /workspace
ENTRYPOINT ["agentrun"]
CMD ["--help"]
