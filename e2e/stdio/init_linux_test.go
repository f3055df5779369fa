package stdio

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestAsPID1TheShimLeavesNoOrphanOrZombie(t *testing.T) {
	t.Parallel()
	isolated := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	trial := exec.Command("true")
	if trial.SysProcAttr = isolated; trial.Run() != nil {
		t.Skip("this system does not let the test make a PID namespace")
	}
	c := child{t.TempDir()}
	cmd := exec.Command(proc.Binary(t, "fold-stdio"), slices.Concat([]string{"--port", "0", "--", "sh", "-c", `"$@"; true`, "sh"}, c.command("-stubborn"))...)
	cmd.SysProcAttr = isolated
	s := proc.Start(t, cmd)
	client := rig.Connect(t, s.Stderr.Await(t, `url=(\S+)\n`)[1], rig.Session)
	rig.Eventually(t, "a spare runs beside the session's child", func() bool { return len(c.journal()["started"]) == 2 })

	// The shell dies of SIGTERM, which makes the server the shim's own child.
	client.Delete()
	c.noted(t, "term")
	proc.Eventually(t, func() error {
		var children []string
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.Pid))
		for _, list := range lists {
			text, _ := os.ReadFile(list)
			children = append(children, strings.Fields(string(text))...)
		}
		if len(children) != 1 {
			return fmt.Errorf("the shim has children %v, want the spare's shell alone", children)
		}
		return nil
	})
	rig.Equal(t, "how the shim ended", s.Stop(), nil)
}
