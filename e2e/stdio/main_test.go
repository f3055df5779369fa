//go:build unix

// Package stdio tests fold-stdio, as a built program, in front of real processes.
package stdio

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "child" {
		runChild(os.Args[2:])
		return
	}
	_ = flag.Set("test.parallel", "16") // most of the time goes to waiting for other processes
	m.Run()
}

// quickExit keeps a child with the race detector from lingering for a second.
const quickExit = "GORACE=atexit_sleep_ms=0"

func (c child) command(flags ...string) []string {
	self, _ := os.Executable()
	return append([]string{self, "child", c.dir}, flags...)
}

// open lets the children pass a gate.
func (c child) open(t *testing.T, gate string) {
	if err := os.WriteFile(filepath.Join(c.dir, gate), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

// journal returns, for each event, the children that noted it.
func (c child) journal() map[string][]int {
	text, _ := os.ReadFile(filepath.Join(c.dir, "journal"))
	events := map[string][]int{}
	for line := range strings.Lines(string(text)) {
		who, event, _ := strings.Cut(strings.TrimSpace(line), " ")
		pid, _ := strconv.Atoi(who)
		events[event] = append(events[event], pid)
	}
	return events
}

// noted waits for an event, and returns the child that noted it first.
func (c child) noted(t *testing.T, event string) int {
	t.Helper()
	rig.Eventually(t, "a child notes "+event, func() bool { return c.journal()[event] != nil })
	return c.journal()[event][0]
}

// alive counts a zombie too.
func alive(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func (c child) living() []int {
	return slices.DeleteFunc(c.journal()["started"], func(pid int) bool { return !alive(pid) })
}

type served struct {
	*proc.Process
	child
}

// start runs fold-stdio with flags, in front of a child with its own. No child may outlive it.
func start(t *testing.T, flags, childFlags string, env ...string) served {
	t.Helper()
	c := child{t.TempDir()}
	t.Cleanup(func() {
		if left := c.living(); len(left) > 0 {
			t.Errorf("children %v are left", left)
		}
	})
	args := slices.Concat(strings.Fields(flags), []string{"--env", quickExit, "--"}, c.command(strings.Fields(childFlags)...))
	return served{proc.Serve(t, "fold-stdio", env, args...), c}
}

func (s served) shows(t *testing.T, path string, status int, text string) {
	t.Helper()
	proc.Eventually(t, func() error {
		if got, body := s.Get(path); got != status || !strings.Contains(body, text) {
			return fmt.Errorf("%s is %d %.300q, want %d with %q", path, got, body, status, text)
		}
		return nil
	})
}

func argument(text string) rig.JSON { return `{"text":` + rig.Quote(text) + "}" }

func hold(c *rig.Client, id string) *rig.Stream {
	return c.Open("tools/call", `{"name":"hold","arguments":`+argument(id)+"}")
}

func pidOf(t *testing.T, c *rig.Client) int {
	t.Helper()
	pid, err := strconv.Atoi(c.Tool("pid", "").Text())
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func kill(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
}

// eachMode runs a test with a child for each session, and with one for all.
func eachMode(t *testing.T, test func(t *testing.T, flags string)) {
	t.Parallel()
	for name, flags := range map[string]string{"own": "", "shared": "--shared"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, flags)
		})
	}
}
