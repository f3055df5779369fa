package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// ErrLocked is wrapped by the error of [Open] when another store has the directory.
var ErrLocked = errors.New("another gateway is using it; give each its own --state-dir")

// DefaultDir returns the state directory of the gateway that key stands for:
// the absolute path of its config, or its port. It does not make the directory.
func DefaultDir(key string) (string, error) {
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("no default state directory (set --state-dir): %w", err)
	}
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(base, "fold", hex.EncodeToString(sum[:8])), nil
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

// lockPrivate makes dir, closes it to other users and locks it.
func lockPrivate(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, err
	case !held:
		return nil, ErrLocked
	}
	return lock, nil
}
