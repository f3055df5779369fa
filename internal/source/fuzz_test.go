package source

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzProviderFileFromWindows(f *testing.F) {
	f.Add("name: café\nconnection:\n  command: python\n  args: [-m, 'a b']\n  env:\n    A: |\n      two\n      lines\n")
	f.Add("# a comment\nmode: sse\nhost: box.test\nport: '80'\nupstream: {labels: {a: b}}")
	f.Fuzz(func(t *testing.T, text string) {
		clean := define(text)
		if clean.Problem != nil || !utf8.ValidString(text) || strings.ContainsAny(text, "\r\ufeff") {
			return
		}
		if got, want := summary(define("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))), summary(clean); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
