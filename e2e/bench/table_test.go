//go:build linux

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
)

const (
	heading = "| Row | Usual size | fold | httputil | Ratio | fold, 10× | httputil, 10× | Ratio | Growth |\n" +
		"|---|---|--:|--:|--:|--:|--:|--:|--:|\n"
	tableStart, tableEnd = "<!-- make bench: start -->\n", "<!-- make bench: end -->\n"
)

// figures are what one operation costs. A row without a baseline has zero there.
type figures struct{ fold, baseline float64 }

func (r row) lead() string { return "| `" + r.name + "` |" }

func (r row) line(usual, tenfold figures) string {
	return fmt.Sprintf("%s %d %s | %s | %s | %.1f× |\n", r.lead(), r.size, r.unit, r.cells(usual), r.cells(tenfold), tenfold.fold/usual.fold)
}

func (r row) cells(f figures) string {
	if f.baseline == 0 {
		return r.amount(f.fold) + " | – | –"
	}
	return fmt.Sprintf("%s | %s | %.2f", r.amount(f.fold), r.amount(f.baseline), f.fold/f.baseline)
}

func (r row) amount(v float64) string {
	switch {
	case r.memory:
		return fmt.Sprintf("%.0f KiB", v/1024)
	case v < 1e-3:
		return fmt.Sprintf("%.0f µs", v*1e6)
	}
	return fmt.Sprintf("%.1f ms", v*1e3)
}

// withLines rewrites the table in a page. A row that has no new line keeps its old one.
func withLines(page string, all []row, lines map[string]string) (string, error) {
	before, rest, _ := strings.Cut(page, tableStart)
	old, after, ok := strings.Cut(rest, tableEnd)
	if !ok {
		return "", errors.New("the page lacks the comments around its table")
	}
	table := heading
	for _, r := range all {
		var kept string
		for line := range strings.Lines(old) {
			if strings.HasPrefix(line, r.lead()) {
				kept = line
			}
		}
		table += cmp.Or(lines[r.name], kept)
	}
	return before + tableStart + "\n" + table + "\n" + tableEnd + after, nil
}

func TestUpdateKeepsTheRowsThatWereNotMeasured(t *testing.T) {
	page := func(lines string) string {
		return "above\n" + tableStart + "\n" + heading + lines + "\n" + tableEnd + "below\n"
	}
	call := row{name: "call", size: 8, unit: "clients"}
	got, err := withLines(page("| `gone` | 1 |\n| `call-tls` | 2 |\n| `call` | 3 |\n"), []row{call, {name: "call-tls"}},
		map[string]string{"call": call.line(figures{40e-6, 80e-6}, figures{2e-3, 0})})
	if want := page("| `call` | 8 clients | 40 µs | 80 µs | 0.50 | 2.0 ms | – | – | 50.0× |\n| `call-tls` | 2 |\n"); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := withLines("no table", nil, nil); err == nil {
		t.Error("a page without the comments was accepted")
	}
}
