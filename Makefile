# build and test need only Go. The other targets install what they need into .tools/.
#
#   RACE=1       turns on the race detector, which needs a C compiler
#   RUN=PATTERN  runs only the tests that match

TOOLS := $(CURDIR)/.tools
WITH_TOOLS = FOLD_TOOLS="$(TOOLS)" PATH="$(TOOLS)/env/bin:$(TOOLS)/node_modules/.bin:$(TOOLS)/bin:$$PATH"
TEST_FLAGS = $(if $(filter 1,$(RACE)),-race) $(if $(value RUN),-run '$(value RUN)')

.PHONY: build test test-real lint tools

build:
	go build -o bin/ ./cmd/...

# Go's test cache cannot see the programs that the tests in e2e start.
test:
	go test $(TEST_FLAGS) ./...
	go test -count=1 $(TEST_FLAGS) ./e2e/...

test-real: tools
	$(WITH_TOOLS) go test -tags real -count=1 -timeout 20m $(TEST_FLAGS) ./e2e/...

lint: tools
	$(WITH_TOOLS) golangci-lint run ./... ./e2e/...

tools:
	@e2e/tools/install.sh
