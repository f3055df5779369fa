//go:build release

package ship

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/dockertest"
	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

const contextVariable = "FOLD_TEST_BUILD_CONTEXT"

// The daemon has a network and mounts of its own, and so can pull nothing. The host's
// compiler therefore stands in for the Dockerfile's first stage, and scratch for Node.js.
func TestImages(t *testing.T) {
	if dockertest.Isolated() {
		runImages(t, os.Getenv(contextVariable))
		return
	}
	source, context := clone(t), t.TempDir()
	run(t, source, []string{"CGO_ENABLED=0"}, "go", "build", "-trimpath", "-o", context+"/out/bin/", "./cmd/...", "./e2e/discovery/toolserver")
	must(t, os.Mkdir(context+"/out/empty", 0o755))
	write(t, context, "out/ca-certificates.crt", "")
	_, stages, _ := strings.Cut(string(read(t, source+"/Dockerfile")), "\nFROM scratch")
	write(t, context, "Dockerfile", "ARG STDIO_BASE=scratch\nFROM scratch AS build\nCOPY out /out\nFROM scratch"+stages)

	dockertest.Isolate(t, contextVariable+"="+context)
}

func runImages(t *testing.T, context string) {
	must(t, dockertest.Start(t))
	docker := func(args ...string) string { return dockertest.Docker(t, args...) }
	for _, image := range commands {
		docker("build", "--target", image, "--tag", image+":dev", context)
		rig.Contains(t, docker("inspect", "--format", "{{.Config.User}}", image+":dev"), "65532:65532")
	}
	start := func(name string, args ...string) {
		docker(append([]string{"run", "--detach", "--name", name, "--network=host", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"}, args...)...)
	}
	await := func(url, text string) {
		proc.Eventually(t, func() error {
			if _, page := (&proc.Process{Base: url}).Get(""); !strings.Contains(page, text) {
				return fmt.Errorf("%s has no %s: %s", url, text, page)
			}
			return nil
		})
	}
	etc := "/run/etc"
	write(t, etc, "providers/found.yaml", `{mode: http, connection: {url: "http://127.0.0.1:8092/mcp"}}`)
	write(t, etc, "discovery.yaml", "discovery: {sources: [{type: filesystem, path: providers}]}")
	// The budget makes the gateway write to its volume.
	write(t, etc, "fold.config.json", `{"discovery": {"url": "http://127.0.0.1:8090"},
		"upstreams": [{"id": "static", "namespace": "static", "url": "http://127.0.0.1:8091/mcp", "budget": {"period": "month", "upstreamCalls": 9}}]}`)
	for name, port := range map[string]string{"static": "8091", "found": "8092"} {
		start(name, "--volume", context+"/out/bin/toolserver:/toolserver:ro", "fold-stdio:dev", "--port", port, "--env", "GREETING="+name, "/toolserver")
		await("http://127.0.0.1:"+port+"/healthz", "ok")
	}
	start("discovery", "--volume", etc+":/etc/fold:ro", "fold-discovery:dev", "--config", "/etc/fold/discovery.yaml")
	start("gateway", "--volume", etc+":/etc/fold:ro", "--volume", "state:/var/lib/fold", "fold:dev")
	await("http://127.0.0.1:8080/health", `"found"`)

	client := rig.Connect(t, "http://127.0.0.1:8080/mcp", rig.Session)
	for _, name := range []string{"static", "found"} {
		rig.Contains(t, client.Tool(name+"__hello", "{}").Text(), name)
	}
	for _, name := range []string{"gateway", "discovery", "static", "found"} {
		docker("stop", "--time=35", name)
		rig.Contains(t, docker("inspect", "--format", "exit {{.State.ExitCode}}", name), "exit 0")
	}
}
