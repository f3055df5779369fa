//go:build real

package ship

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

// file returns a file of the Secret that the Pod mounts.
func (r *release) file(name string) string {
	secret := r.find("Secret")
	rig.Equal(r.t, "the mounted Secret", r.pod().Text("volumes", "0", "secret", "secretName"), secret.Text("metadata", "name"))
	text, err := base64.StdEncoding.DecodeString(secret.Text("data", name))
	must(r.t, err)
	return string(text)
}

func flagOf(container rig.JSON, name string) string {
	for _, arg := range container.Get("args").Each() {
		if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return value
		}
	}
	return ""
}

// runPod stands in for a kubelet. It runs each container as a process with the chart's
// arguments, variables and files, but on a free loopback port and in temporary directories.
func (r *release) runPod() (gateway, producer *proc.Process) {
	t, etc := r.t, r.t.TempDir()
	paths := strings.NewReplacer("/etc/fold", etc, "/var/lib/fold", t.TempDir())
	start := func(command string, container rig.JSON, args ...string) *proc.Process {
		var env []string
		for _, variable := range container.Get("env").Items() {
			env = append(env, variable.Text("name")+"="+variable.Text("value"))
		}
		for _, arg := range container.Get("args").Each() {
			if !strings.HasPrefix(arg, "--host=") && !strings.HasPrefix(arg, "--port=") {
				args = append(args, paths.Replace(arg))
			}
		}
		return proc.Serve(t, command, env, args...)
	}
	config := strings.Replace(r.file("fold.config.json"), "0.0.0.0:9090", "127.0.0.1:0", 1)
	write(t, etc, "fold.config.json", config)
	write(t, etc, "discovery.yaml", r.file("discovery.yaml"))

	sidecars := r.pod().Get("initContainers").Items()
	producer = start("fold-discovery", sidecars[0], "--kube-api", r.URL, "--ca-file", r.CAFile,
		"--token-file", r.TokenFile(t, r.namespace, r.pod().Text("serviceAccountName")))
	moved := []string{"http://127.0.0.1:8090/", producer.Base + "/"}
	for _, sidecar := range sidecars[1:] {
		moved = append(moved, "http://127.0.0.1:"+flagOf(sidecar, "--port")+"/", start("fold-stdio", sidecar).Ready(t).Base+"/")
	}
	write(t, etc, "fold.config.json", strings.NewReplacer(moved...).Replace(config))
	return start("fold", r.pod().Get("containers", "0")).Ready(t), producer
}

func servesThroughSidecars(t *testing.T, r *release) {
	server, err := url.Parse(rig.NewFixture(t, "search", rig.Session).URL)
	must(t, err,
		r.Send(http.MethodPost, "/api/v1/namespaces/tools/services",
			`{"metadata": {"name": "taken", "labels": {"fold.run/upstream": "true"}}, "spec": {"ports": [{"port": 80}]}}`),
		r.Send(http.MethodPost, "/api/v1/namespaces/tools/pods", fmt.Sprintf(`{"spec": {"containers": [{"name": "a", "image": "a"}]},
			"metadata": {"name": "search", "annotations": {"mcp.hangar.io/enabled": "true", "mcp.hangar.io/port": %q}}}`, server.Port())),
		r.Send(http.MethodPatch, "/api/v1/namespaces/tools/pods/search/status",
			`{"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}}`))
	gateway, producer := r.runPod()
	proc.Eventually(t, func() error {
		if _, health := gateway.Get("/health"); !strings.Contains(health, `"tools-search"`) {
			_, status := producer.Get("/status")
			return fmt.Errorf("the Pod is not discovered: %s", status)
		}
		return nil
	})
	_, status := producer.Get("/status")
	rig.Contains(t, status, "reserved")

	client := rig.Connect(t, gateway.URL, rig.Session)
	rig.Contains(t, client.Tool("tools-taken__get-env", "{}").Text(), `"GREETING": "hello"`)
	rig.Contains(t, strings.Join(client.Call("tools/list", "{}").Result().Get("tools").Each("name"), " "), "memory__read_graph", "tools-search__")

	statusFor := func(host string, request *http.Request) int {
		request.Host = host
		response, err := rig.HTTPClient(t).Do(request)
		must(t, err, response.Body.Close())
		return response.StatusCode
	}
	for host, want := range map[string]int{"fold:8080": 200, "fold.sidecars.svc.cluster.local:8080": 200, "fold.other.svc": 403} {
		rig.Equal(t, "a call to "+host, statusFor(host, client.NewRequest(http.MethodPost, client.Message("ping", ""))), want)
	}
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		request, err := http.NewRequest(http.MethodGet, gateway.Base+r.pod().Text("containers", "0", probe, "httpGet", "path"), nil)
		must(t, err)
		rig.Equal(t, probe+" with the Pod's address as Host", statusFor("10.1.2.3:8080", request), 200)
	}
}
