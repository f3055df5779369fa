package bounded

import (
	"testing"

	"pgregory.net/rapid"
)

func TestStaysWithinBothBoundsAndKeepsTheNewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := []string{"a", "b", "c", "d", "e", "f"}
		c := New[int](4, 100)
		for _, size := range rapid.SliceOf(rapid.IntRange(1, 120)).Draw(t, "sizes") {
			key := rapid.SampledFrom(keys).Draw(t, "key")
			c.Replace(key, c.Get(key), size, size)
			entries, bytes := 0, 0
			for _, k := range keys {
				entries, bytes = entries+min(c.Get(k), 1), bytes+c.Get(k)
			}
			if entries > 4 || bytes > 100 || c.free != 100-bytes || (c.Get(key) == size) != (size <= 100) {
				t.Fatalf("after %d bytes: %d entries, %d bytes, %d free, holds %d", size, entries, bytes, c.free, c.Get(key))
			}
		}
	})
}

func TestFirstWriterPrevails(t *testing.T) {
	c := New[int](4, 100)
	c.Replace("a", 0, 1, 1)
	if got := c.Replace("a", 0, 2, 1); got != 1 || c.Get("a") != 1 {
		t.Fatalf("got %d, holds %d", got, c.Get("a"))
	}
}
