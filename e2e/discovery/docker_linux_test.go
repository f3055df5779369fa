//go:build real

package discovery

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const isolatedVariable = "FOLD_DISCOVERY_TEST_ISOLATED"

// isolate runs the test again with a network and mounts of its own, so that its
// daemon touches neither the machine's bridges nor another daemon.
func isolate(t *testing.T) {
	cmd := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	switch out, err := cmd.CombinedOutput(); {
	case errors.Is(err, syscall.EPERM):
		t.Skip("a Docker daemon cannot start here: making namespaces needs root")
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case strings.Contains(string(out), "--- SKIP"):
		t.Skipf("%s", out)
	}
}

type daemon struct{ socket string }

func (d daemon) docker(args ...string) error {
	if out, err := exec.Command("docker", append([]string{"--host", "unix://" + d.socket}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("docker %s: %w\n%s", args[0], err, out)
	}
	return nil
}

func startDocker(t *testing.T) daemon {
	unpacked := filepath.Join(os.Getenv("FOLD_TOOLS"), "docker")
	if libraries, _ := filepath.Glob(filepath.Join(unpacked, "usr/lib/*-linux-*")); os.Getenv("FOLD_TOOLS") != "" {
		older, _ := filepath.Glob(filepath.Join(unpacked, "lib/*-linux-*"))
		t.Setenv("PATH", unpacked+"/usr/bin:"+unpacked+"/usr/sbin:"+os.Getenv("PATH"))
		t.Setenv("LD_LIBRARY_PATH", strings.Join(append(libraries, older...), ":"))
	}
	for _, needed := range []string{"dockerd", "docker", "ip"} {
		if _, err := exec.LookPath(needed); err != nil {
			t.Skipf("a Docker daemon cannot start here: %v", err)
		}
	}
	must(t, exec.Command("ip", "link", "set", "lo", "up").Run(), syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	d := daemon{"/run/test-docker.sock"}
	cmd := exec.Command("dockerd", "--host", "unix://"+d.socket, "--data-root", "/run/data", "--storage-driver", "vfs", "--iptables=false",
		"--config-file", write(t, "/run", "daemon.json", `{"deprecated-key-path": "/run/key.json"}`))
	log := new(running)
	cmd.Stderr = log
	must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-exited
	})
	for d.docker("version") != nil {
		select {
		case <-exited:
			t.Skipf("a Docker daemon cannot start here:\n%s", log.log())
		case <-time.After(100 * time.Millisecond):
		}
	}
	return d
}

func TestDockerContainer(t *testing.T) {
	if os.Getenv(isolatedVariable) == "" {
		isolate(t)
		return
	}
	d, dir := startDocker(t), t.TempDir()
	must(t, exec.Command("tar", "-cf", dir+"/image.tar", "-C", program(""), "toolserver").Run(), d.docker("import", dir+"/image.tar", "toolserver"))
	run := func(name string, args ...string) {
		must(t, d.docker(append(append([]string{"run", "--detach", "--name", name, "--env", "GREETING=" + name}, args...), "toolserver", "/toolserver", ":8080")...))
	}
	discover := func(settings string) *running {
		return producer(t, "--config", write(t, t.TempDir(), "discovery.yaml",
			fmt.Sprintf("discovery: {refresh_interval_s: 3600, sources: [{type: docker, socket_path: %s, %s}]}", d.socket, settings)))
	}
	p, inside := discover("mode: authoritative, ttl_s: 0"), discover("mode: additive, address: container")
	c := follow(t, p.url)

	run("unlabelled")
	run("my_provider", "--label", "mcp.hangar.enabled=true", "--publish", "19000:8080")
	run("hidden", "--label", "mcp.hangar.enabled=True", "--label", "mcp.hangar.name=unpublished", "--label", "mcp.hangar.mode=http", "--label", "mcp.hangar.port=8080")
	c.reaches(t, "my-provider", "my_provider")
	c.reaches(t, "unpublished", "hidden")
	must(t, holds(p.get("/"), "http://127.0.0.1:19000/mcp"), holds(p.get("/healthz"), `"upstreams": 2`))
	follow(t, inside.url).reaches(t, "my-provider", "my_provider")
	if got := inside.get("/"); strings.Contains(got, "127.0.0.1") {
		t.Errorf("with address: container, the document is\n%s", got)
	}

	must(t, d.docker("rm", "--force", "my_provider", "hidden", "unlabelled"))
	c.loses(t, "my-provider")
	inside.shows(t, "/status", `"stale"`)
}
