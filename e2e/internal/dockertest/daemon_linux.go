package dockertest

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

// Socket is where the daemon listens, on a mount that only the test has.
const Socket = "/run/test-docker.sock"

const isolatedVariable = "FOLD_TEST_ISOLATED"

// Isolated reports whether this is the run that Isolate started.
func Isolated() bool { return os.Getenv(isolatedVariable) != "" }

// Isolate runs the test again, with env added and a network and mounts of its own,
// so that its daemon touches neither the machine's bridges nor another daemon.
func Isolate(t *testing.T, env ...string) {
	t.Helper()
	cmd := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.v")
	cmd.Env = append(append(os.Environ(), isolatedVariable+"=1"), env...)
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

// Start runs the daemon until the test ends, or returns why it cannot run here.
func Start(t *testing.T) error {
	t.Helper()
	if !Isolated() {
		t.Fatal("the daemon would run in the machine's own namespaces: call Isolate first")
	}
	useUnpackedTools(t)
	const config = "/run/daemon.json"
	if err := errors.Join(
		exec.Command("ip", "link", "set", "lo", "up").Run(),
		syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""),
	); err != nil {
		return err
	}
	if _, err := exec.LookPath("docker"); err != nil {
		return err
	}
	if err := os.WriteFile(config, []byte(`{"deprecated-key-path": "/run/key.json"}`), 0o600); err != nil {
		return err
	}
	var log strings.Builder
	daemon := exec.Command("dockerd", "--host=unix://"+Socket, "--data-root=/run/data", "--storage-driver=vfs", "--iptables=false", "--config-file", config)
	daemon.Stderr, daemon.WaitDelay = &log, time.Second
	if err := daemon.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = daemon.Wait() // its log says more
		close(exited)
	}()
	t.Cleanup(func() {
		_ = daemon.Process.Signal(syscall.SIGTERM) // it may have ended
		<-exited
	})
	for client("version").Run() != nil {
		select {
		case <-exited:
			return fmt.Errorf("dockerd ended:\n%s", &log)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

// useUnpackedTools prefers the Docker that make tools has unpacked.
func useUnpackedTools(t *testing.T) {
	if os.Getenv("FOLD_TOOLS") == "" {
		return
	}
	unpacked := filepath.Join(os.Getenv("FOLD_TOOLS"), "docker")
	libraries, _ := filepath.Glob(unpacked + "/usr/lib/*-linux-*")
	older, _ := filepath.Glob(unpacked + "/lib/*-linux-*")
	t.Setenv("PATH", unpacked+"/usr/bin:"+unpacked+"/usr/sbin:"+os.Getenv("PATH"))
	t.Setenv("LD_LIBRARY_PATH", strings.Join(append(libraries, older...), ":"))
}

func client(args ...string) *exec.Cmd {
	return exec.Command("docker", append([]string{"--host=unix://" + Socket}, args...)...)
}

// Docker runs a docker command, which must succeed, and returns its output.
func Docker(t *testing.T, args ...string) string {
	t.Helper()
	out, err := client(args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", args[0], err, out)
	}
	return string(out)
}
