package rig

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// Equal fails the test, which goes on, if got is not want.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// Same is like Equal, for lists in any order.
func Same(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// Contains fails the test, which goes on, unless text has all the parts.
func Contains[T ~string](t testing.TB, text T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("there is no %.600q in %.2000s", part, text)
		}
	}
}
