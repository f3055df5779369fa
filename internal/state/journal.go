package state

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/go-json-experiment/json"
)

const (
	magic   = "fold-state "
	version = 1
)

// ErrFormat is wrapped by the error of [Open] for a journal that is damaged or
// of another version. The file is left as it is.
var ErrFormat = errors.New("unreadable state")

// A journal is a file of a version line and then batches, one a line, each
// behind its checksum. A line is synced before the next is written, so a crash
// can tear only the last.
type journal struct {
	path      string
	size      int
	rewritten int // the size after the last replace
}

// A batch holds new values, not differences, so a later entry replaces an earlier one.
type batch struct {
	Budgets []savedBudget `json:"budgets,omitempty"`
	Claims  []savedRecord `json:"claims,omitempty"`
	Records []savedRecord `json:"records,omitempty"`
}

// read replays the journal, and reports whether it left out a torn end.
func (j *journal) read(apply func(batch)) (torn bool, err error) {
	data, err := os.ReadFile(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	header, data, _ := bytes.Cut(data, []byte("\n"))
	number, ours := bytes.CutPrefix(bytes.TrimSpace(header), []byte(magic))
	switch v, err := strconv.Atoi(string(number)); {
	case !ours || err != nil:
		return false, fmt.Errorf("%w: %s is not a state file of fold's", ErrFormat, j.path)
	case v != version:
		return false, fmt.Errorf("%w: %s has format version %d and this fold reads version %d; run the fold that wrote it, or use another --state-dir",
			ErrFormat, j.path, v, version)
	}
	line, firstBad := 1, 0
	for text := range bytes.Lines(data) {
		line++
		switch b, ok := decode(text); {
		case ok && firstBad != 0:
			return false, fmt.Errorf("%w: line %d of %s is damaged; delete that line to go on without what it held",
				ErrFormat, firstBad, j.path)
		case ok:
			apply(b)
		case firstBad == 0:
			firstBad = line
		}
	}
	return firstBad != 0, nil
}

// append opens the file by name each time, so that a journal that has been
// deleted is an error, not a write into nothing.
func (j *journal) append(b batch) error {
	line, err := encode(nil, b)
	if err != nil {
		return err
	}
	j.size += len(line)
	return writeSynced(j.path, os.O_APPEND, line)
}

// replace swaps the journal, atomically, for one that holds b alone.
func (j *journal) replace(b batch) error {
	data, err := encode(fmt.Appendf(nil, "%s%d\n", magic, version), b)
	if err != nil {
		return err
	}
	// An empty batch follows, so that damage to b is never taken for a torn end.
	data = appendLine(data, []byte("{}"))
	next := j.path + ".new"
	if err := writeSynced(next, os.O_CREATE|os.O_TRUNC, data); err != nil {
		return err
	}
	if err := os.Rename(next, j.path); err != nil {
		return err
	}
	j.size, j.rewritten = len(data), len(data)
	return syncDir(filepath.Dir(j.path))
}

func encode(dst []byte, b batch) ([]byte, error) {
	body, err := json.Marshal(b)
	return appendLine(dst, body), err
}

func appendLine(dst, body []byte) []byte {
	return fmt.Appendf(dst, "%s %s\n", checksum(body), body)
}

func decode(line []byte) (b batch, ok bool) {
	sum, body, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
	ok = string(sum) == checksum(body) && json.Unmarshal(body, &b) == nil
	return b, ok
}

func checksum(body []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) }

func writeSynced(path string, flag int, data []byte) error {
	f, err := os.OpenFile(filepath.Clean(path), os.O_WRONLY|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Sync(), f.Close())
}

// syncDir makes a rename last. Windows cannot sync a directory.
func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(filepath.Clean(dir))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
