package state

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Damage anywhere either stops the reading, or costs only the end. It never changes a count.
func FuzzJournal(f *testing.F) {
	f.Add(uint16(70), uint8(200), []byte{})
	f.Add(uint16(30), uint8(1), []byte("\x00\n"))
	f.Add(uint16(11), uint8(1), []byte("2"))
	whole := fmt.Appendf(nil, "%s%d\n", magic, version)
	for spent := range int64(3) {
		whole, _ = encode(whole, batch{Budgets: []savedBudget{{Spent: spent}}})
	}
	path := filepath.Join(f.TempDir(), "journal")
	f.Fuzz(func(t *testing.T, at uint16, lost uint8, junk []byte) {
		from := min(int(at), len(whole))
		if err := os.WriteFile(path, bytes.Join([][]byte{whole[:from], whole[min(from+int(lost), len(whole)):]}, junk), 0o600); err != nil {
			t.Fatal(err)
		}
		read := map[int64]bool{}
		_, err := (&journal{path: path}).read(func(b batch) {
			for _, budget := range b.Budgets {
				if read[budget.Spent] = true; budget != (savedBudget{Spent: budget.Spent}) || budget.Spent < 0 || budget.Spent > 2 {
					t.Errorf("%+v was never written", budget)
				}
			}
		})
		if err != nil && !errors.Is(err, ErrFormat) {
			t.Fatal(err)
		}
		intact := bytes.Count(whole[:from], []byte("\n")) - 1
		for spent := range int64(intact) {
			if !read[spent] {
				t.Errorf("batch %d, before the damage, is lost", spent)
			}
		}
	})
}
