//go:build unix

package discovery

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// folder returns a directory for provider files, and a configuration that only a watch can keep current.
func folder(t testing.TB, settings string) (dir, config string) {
	dir = filepath.Join(t.TempDir(), "providers.d")
	must(t, os.Mkdir(dir, 0o755))
	return dir, write(t, filepath.Dir(dir), "discovery.yaml", `
discovery:
  refresh_interval_s: 3600
  sources: [{type: filesystem, mode: authoritative, ttl_s: 0, path: providers.d, watch: true}]
  `+settings)
}

func subprocess(greeting string) string {
	return fmt.Sprintf("mode: subprocess\nconnection:\n  command: %q\n  env: {GREETING: %s}\n", program("toolserver"), greeting)
}

func gone(t *testing.T, pid string) {
	t.Helper()
	n, err := strconv.Atoi(pid)
	must(t, err)
	eventually(t, func() error {
		if syscall.Kill(n, 0) == nil {
			return errors.New("process " + pid + " still runs")
		}
		return nil
	})
}

func TestProviderFilesOfEachMode(t *testing.T) {
	web, old := listen(t, streamable("web")), listen(t, mcp.NewSSEHandler(greeter("old"), nil))
	dir, config := folder(t, "")
	p := producer(t, "--config", config)
	c := follow(t, p.url)

	write(t, dir, "by_port.yaml", "mode: http\r\nenabled: \"True\"\r\nconnection:\r\n  host: localhost\r\n  port: \""+web+"\"\r\n")
	write(t, dir, "other.yml", "name: by_url\nconnection: {url: '"+local(web)+"/mcp'}")
	write(t, dir, "legacy.yaml", "mode: sse\nconnection: {port: "+old+", path: /sse}")
	write(t, dir, "local.yaml", subprocess("hunter2"))
	c.reaches(t, "by-port", "web")
	c.reaches(t, "by-url", "web")
	c.reaches(t, "legacy", "old")
	c.reaches(t, "local", "hunter2")
	if all := p.get("/") + p.get("/status") + p.log(); strings.Contains(all, "hunter2") {
		t.Errorf("the environment of a subprocess shows in:\n%s", all)
	}
}

func TestSubprocessIsRestartedReplacedAndStopped(t *testing.T) {
	dir, config := folder(t, "")
	write(t, dir, "local.yaml", subprocess("first"))
	write(t, dir, "lasting.yaml", subprocess("lasting"))
	p := producer(t, "--config", config)
	c := follow(t, p.url)

	crashed := c.reaches(t, "local", "first")
	pid, err := strconv.Atoi(crashed)
	must(t, err, syscall.Kill(pid, syscall.SIGKILL))
	gone(t, crashed)
	restarted := c.reaches(t, "local", "first")

	_, address, _ := strings.Cut(p.get("/"), `"url":"http://`)
	host, _, _ := strings.Cut(address, "/")
	must(t, holds(host, "127.0.0.1:"), holds((&running{url: "http://" + host}).get("/mcp"), "404"))

	write(t, dir, "local.yaml", subprocess("second"))
	replaced := c.reaches(t, "local", "second")
	gone(t, restarted)

	must(t, os.Remove(filepath.Join(dir, "local.yaml")))
	c.loses(t, "local")
	gone(t, replaced)

	lasting := c.reaches(t, "lasting", "lasting")
	p.stop()
	gone(t, lasting)
}

func TestQuarantineEndsWithAHandshake(t *testing.T) {
	h, open := gated(streamable("late"))
	dir, config := folder(t, "")
	write(t, dir, "late.yaml", "connection: {url: '"+local(listen(t, h))+"/mcp?key=hunter2'}")
	hangsUp := listen(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	write(t, dir, "rude.yaml", "connection: {url: '"+local(hangsUp)+"/hunter2?key=hunter2'}")
	write(t, dir, "missing.yaml", "connection: {command: no-such-program, args: [hunter2]}")
	p := producer(t, "--config", config)
	c := follow(t, p.url)
	p.shows(t, "/healthz", `"ok"`)
	if status := p.get("/status"); strings.Count(status, `"quarantined"`) != 3 || strings.Contains(status+p.log(), "hunter2") {
		t.Errorf("want three in quarantine, and no secret:\n%s%s", status, p.log())
	}
	must(t, holds(p.get("/status"), "no-such-program"))
	open.Store(true)
	c.reaches(t, "late", "late")
}

func TestRegistryToolsBehindTheGateway(t *testing.T) {
	dir, config := folder(t, "auto_register: false")
	write(t, dir, "my_tool.yaml", subprocess("approved"))
	t.Setenv("ADMIN", "sesame")
	args := []string{"--config", config, "--admin-bearer-env", "ADMIN", "--state-file", filepath.Join(t.TempDir(), "state.json")}
	p := producer(t, args...)
	c := connect(t, gateway(t, fmt.Sprintf(`{
		"upstreams": [{"id": "ops", "namespace": "ops", "url": "%s/mcp", "auth": {"strategy": "static", "secretRef": "ADMIN"}}],
		"discovery": {"url": %[1]q}}`, p.url)))
	answers := func(tool string, arguments map[string]any, want string) {
		t.Helper()
		text, err := c.call("ops__registry_"+tool, arguments)
		must(t, holds(fmt.Sprint(text, err), want))
	}
	answers("discover", nil, `"healthy":true`)
	answers("quarantine", nil, `"id":"my-tool"`)
	answers("quarantine", nil, `toolserver"`)
	answers("approve", map[string]any{"provider": "my_tool", "digest": "other"}, "no longer has that digest")
	answers("approve", map[string]any{"provider": "nobody"}, "no provider is called")
	answers("approve", map[string]any{"provider": "my_tool"}, `"state":"published"`)
	answers("quarantine", nil, `"providers":[]`)
	answers("sources", nil, `"providers":1`)
	c.reaches(t, "my-tool", "approved")

	p.stop()
	p = producer(t, args...)
	c = follow(t, p.url)
	c.reaches(t, "my-tool", "approved")
	write(t, dir, "my_tool.yaml", subprocess("changed"))
	c.loses(t, "my-tool")
	p.shows(t, "/status", "awaits approval")
}

// The time includes the start of the server, which takes a few milliseconds.
func BenchmarkProviderFileToCallable(b *testing.B) {
	dir, config := folder(b, "security: {max_registration_rate: 1000}")
	p := producer(b, "--config", config)
	p.shows(b, "/healthz", `"ok"`)
	c := follow(b, p.url)
	var samples []time.Duration
	for b.Loop() {
		name, start := fmt.Sprint("p", len(samples)), time.Now()
		path := write(b, dir, name+".yaml", subprocess(name))
		c.reaches(b, name, name)
		samples = append(samples, time.Since(start))
		must(b, os.Remove(path))
		c.loses(b, name)
	}
	within(b, time.Second, samples)
}
