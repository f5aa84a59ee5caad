PINS     := claude-new claude-old codex-new codex-old server-memory agent-sdk safety-net
LINT     := v2.15.0
VERSION  ?= $(shell git describe --tags --match 'v*' 2>/dev/null | sed 's/^v//')
COMMIT   ?= $(shell git rev-parse --short=12 HEAD 2>/dev/null)
STAMP    := github.com/agentrun/agentrun/internal/version
BUILD    := CGO_ENABLED=0 go build -trimpath -tags urfave_cli_no_docs \
            -ldflags '-s -w -X $(STAMP).number=$(VERSION) -X $(STAMP).commit=$(COMMIT)'
pinned    = $(CURDIR)/.cache/pins/$(1)/node_modules/.bin

.PHONY: build demo test test-setup lint clean

build:
	$(BUILD) -o bin/ ./cmd/...

demo:
	@scripts/install-pins claude-new server-memory
	@$(BUILD) -o bin/ ./cmd/agentrun
	@PATH="$(call pinned,claude-new):$(call pinned,server-memory):$$PATH" bin/agentrun demo

test-setup: build
	scripts/install-pins $(PINS)
	scripts/install-tools test
	go mod download

test: test-setup
	AGENTRUN_TEST_BINARY="$(CURDIR)/bin/agentrun" go test -race -count=1 -p 2 -timeout 12m ./...

lint: .cache/bin/golangci-lint-$(LINT)
	$< run --build-tags stress,bench ./...

.cache/bin/golangci-lint-$(LINT):
	GOBIN="$(CURDIR)/.cache/bin" CGO_ENABLED=0 go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT)
	cp .cache/bin/golangci-lint $@

clean:
	rm -rf bin dist
