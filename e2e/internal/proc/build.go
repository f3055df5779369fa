package proc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

var builds sync.Map // of a command's name to its func() (string, error)

// Binary returns the path of one of fold's commands, built once for the test
// process, and with the race detector if the test has it.
func Binary(t testing.TB, name string) string {
	t.Helper()
	once, _ := builds.LoadOrStore(name, sync.OnceValues(func() (string, error) { return build(name) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build keeps its result under bin/, so that one link serves every test package.
func build(name string) (string, error) {
	root, err := filepath.Abs(".")
	if err != nil {
		return "", err
	}
	for ; !exists(filepath.Join(root, "go.work")); root = filepath.Dir(root) {
		if root == filepath.Dir(root) {
			return "", fmt.Errorf("cannot build %s outside fold's repository", name)
		}
	}
	dir, args := filepath.Join(root, "bin", "test"), []string{"build", "-buildvcs=false"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		dir, args = dir+"-race", append(args, "-race")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	cmd := exec.Command("go", append(args, "-o", dir, "./cmd/"+name)...)
	// Within one file system the result arrives by a rename, which a test that is starting it never sees half done.
	cmd.Dir, cmd.Env = root, append(os.Environ(), "GOTMPDIR="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return exec.LookPath(filepath.Join(dir, name))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
