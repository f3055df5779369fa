// Package ship tests what users install: the chart, the archives and the images.
package ship

import (
	"os"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

const root, chart = "../..", "../../charts/fold"

func must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func read(t testing.TB, path string) rig.JSON {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return rig.JSON(text)
}
