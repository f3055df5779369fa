//go:build unix

package discovery

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/foldmcp/fold/e2e/internal/ports"
	"github.com/foldmcp/fold/e2e/internal/proc"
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
	return fmt.Sprintf("mode: subprocess\nconnection:\n  command: %q\n  env: {GREETING: %s}\n", toolserver(), greeting)
}

func gone(t *testing.T, pid string) {
	t.Helper()
	n, err := strconv.Atoi(pid)
	must(t, err)
	proc.Eventually(t, func() error {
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
	c := follow(t, p.Base)

	write(t, dir, "by_port.yaml", "mode: http\r\nenabled: \"True\"\r\nconnection:\r\n  host: localhost\r\n  port: \""+web+"\"\r\n")
	write(t, dir, "other.yml", "name: by_url\nconnection: {url: '"+local(web)+"/mcp'}")
	write(t, dir, "legacy.yaml", "mode: sse\nconnection: {port: "+old+", path: /sse}")
	write(t, dir, "local.yaml", subprocess("hunter2"))
	c.reaches(t, "by-port", "web")
	c.reaches(t, "by-url", "web")
	c.reaches(t, "legacy", "old")
	c.reaches(t, "local", "hunter2")
	if all := page(p, "/") + page(p, "/status") + p.Stderr.String(); strings.Contains(all, "hunter2") {
		t.Errorf("the environment of a subprocess shows in:\n%s", all)
	}
}

func TestSubprocessIsRestartedReplacedAndStopped(t *testing.T) {
	dir, config := folder(t, "")
	write(t, dir, "local.yaml", subprocess("first"))
	write(t, dir, "lasting.yaml", subprocess("lasting"))
	p := producer(t, "--config", config)
	c := follow(t, p.Base)

	crashed := c.reaches(t, "local", "first")
	pid, err := strconv.Atoi(crashed)
	must(t, err, syscall.Kill(pid, syscall.SIGKILL))
	gone(t, crashed)
	restarted := c.reaches(t, "local", "first")

	_, address, _ := strings.Cut(page(p, "/"), `"url":"http://`)
	host, _, _ := strings.Cut(address, "/")
	must(t, holds(host, "127.0.0.1:"), holds(page(&proc.Process{Base: "http://" + host}, "/mcp"), "404"))

	write(t, dir, "local.yaml", subprocess("second"))
	replaced := c.reaches(t, "local", "second")
	gone(t, restarted)

	must(t, os.Remove(filepath.Join(dir, "local.yaml")))
	c.loses(t, "local")
	gone(t, replaced)

	lasting := c.reaches(t, "lasting", "lasting")
	must(t, p.Stop())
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
	c := follow(t, p.Base)
	shows(t, p, "/healthz", `"ok"`)
	if status := page(p, "/status"); strings.Count(status, `"quarantined"`) != 3 || strings.Contains(status+p.Stderr.String(), "hunter2") {
		t.Errorf("want three in quarantine, and no secret:\n%s%s", status, p.Stderr.String())
	}
	shows(t, p, "/status", "no-such-program")
	open.Store(true)
	c.reaches(t, "late", "late")
}

func TestRegistryToolsBehindTheGateway(t *testing.T) {
	dir, config := folder(t, "auto_register: false")
	write(t, dir, "my_tool.yaml", subprocess("approved"))
	t.Setenv("ADMIN", "sesame")
	args := []string{"--config", config, "--admin-bearer-env", "ADMIN", "--state-file", filepath.Join(t.TempDir(), "state.json")}
	p := producer(t, args...)
	c := connect(t, proc.Fold(t, fmt.Sprintf(`{
		"upstreams": [{"id": "ops", "namespace": "ops", "url": "%s/mcp", "auth": {"strategy": "static", "secretRef": "ADMIN"}}],
		"discovery": {"url": %[1]q}}`, p.Base)))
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

	must(t, p.Stop())
	p = producer(t, args...)
	c = follow(t, p.Base)
	c.reaches(t, "my-tool", "approved")
	write(t, dir, "my_tool.yaml", subprocess("changed"))
	c.loses(t, "my-tool")
	shows(t, p, "/status", "awaits approval")
}

func TestProvidersAreServedOnLoopbackUnlessToldOtherwise(t *testing.T) {
	_, config := folder(t, "")
	cmd := exec.Command(proc.Binary(t, "fold-discovery"), "--config", config, "--port", "0", "--state-file", filepath.Join(t.TempDir(), "state"))
	must(t, holds(proc.Start(t, cmd).Stderr.Await(t, `listening addr=(.*)\n`)[1], "127.0.0.1:"))
}

func TestRestartWithASourceDownLosesNothing(t *testing.T) {
	server, dir := local(listen(t, streamable("hi"))), t.TempDir()
	provide := func(file string) { write(t, dir, file+".yaml", "url: "+server+"/"+file) }
	provide("one/vanishes")
	provide("two/unmounted")
	config := write(t, dir, "discovery.yaml", "discovery: {sources: [{type: filesystem, path: one}, {type: filesystem, path: two}]}")
	home, port := []string{"XDG_STATE_HOME=" + t.TempDir(), "HOME=" + t.TempDir()}, ports.Free(t)
	p := proc.Serve(t, "fold-discovery", home, "--config", config, "--port", port)
	c := follow(t, p.Base)
	before := c.reaches(t, "vanishes", "hi") + c.reaches(t, "unmounted", "hi")

	must(t, p.Stop(), os.RemoveAll(dir+"/two"), os.Remove(dir+"/one/vanishes.yaml"))
	provide("one/added")
	p = proc.Serve(t, "fold-discovery", home, "--config", config, "--port", port)
	c.reaches(t, "added", "hi")
	if now := c.reaches(t, "vanishes", "hi") + c.reaches(t, "unmounted", "hi"); now != before {
		t.Errorf("the sessions are %s, not %s", now, before)
	}
	must(t, holds(page(p, "/status"), `"stale"`), holds(page(p, "/healthz"), "degraded"))
}

// The time includes the start of the server, which takes a few milliseconds.
func BenchmarkProviderFileToCallable(b *testing.B) {
	dir, config := folder(b, "security: {max_registration_rate: 1000}")
	p := producer(b, "--config", config)
	shows(b, p, "/healthz", `"ok"`)
	c := follow(b, p.Base)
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
