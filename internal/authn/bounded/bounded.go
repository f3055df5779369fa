// Package bounded is a cache of tokens, limited by entries and by bytes.
package bounded

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Cache evicts its oldest entries, which for tokens are those nearest to
// expiry. A read therefore changes nothing, and readers do not wait for each other.
type Cache[V comparable] struct {
	mu      sync.RWMutex
	entries *simplelru.LRU[string, entry[V]]
	free    int // bytes
}

type entry[V any] struct {
	value V
	size  int
}

// New returns an empty cache. maxEntries must be positive.
func New[V comparable](maxEntries, maxBytes int) *Cache[V] {
	c := &Cache[V]{free: maxBytes}
	entries, err := simplelru.NewLRU(maxEntries, func(_ string, e entry[V]) { c.free += e.size })
	if err != nil {
		panic(err)
	}
	c.entries = entries
	return c
}

// Get returns the value under key, or the zero value.
func (c *Cache[V]) Get(key string) V {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e, _ := c.entries.Peek(key)
	return e.value
}

// Replace stores value in place of old, which is what Get returned. If another
// writer came first, that value stays. Replace returns the one that prevails.
func (c *Cache[V]) Replace(key string, old, value V, size int) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.entries.Peek(key); ok && e.value != old {
		return e.value
	}
	c.entries.Remove(key)
	c.entries.Add(key, entry[V]{value, size})
	c.free -= size
	for c.free < 0 {
		c.entries.RemoveOldest()
	}
	return value
}
