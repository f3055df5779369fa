package state

import (
	"bytes"
	"container/heap"
	"fmt"
	"sync"
	"time"
)

// caps bound a table.
type caps struct{ perBucket, records, bytes int }

// A table holds records until they expire.
type table struct {
	mu       sync.Mutex
	max      caps
	buckets  map[string]map[string]*record
	byExpiry expiryHeap
	bytes    int
	unsaved  map[address]struct{} // nil without a journal
}

type address struct{ bucket, key string }

type record struct {
	address
	value   []byte // never changed
	expires int64  // Unix milliseconds
	place   int    // in byExpiry
}

func (r *record) size() int { return len(r.bucket) + len(r.key) + len(r.value) }

func newTable(limits caps) *table {
	return &table{max: limits, buckets: map[string]map[string]*record{}}
}

// lock also drops what has expired, so that its callers see live records only.
func (t *table) lock() {
	t.mu.Lock()
	now := time.Now().UnixMilli()
	for len(t.byExpiry) > 0 && t.byExpiry[0].expires <= now {
		t.remove(t.byExpiry[0].address)
	}
}

// expiry rounds up: a claim must not end early.
func expiry(ttl time.Duration) int64 {
	return time.Now().Add(ttl).Add(time.Millisecond - 1).UnixMilli()
}

func (t *table) put(at address, value []byte, ttl time.Duration) error {
	if err := CheckRecord(value, ttl); err != nil {
		return err
	}
	r := &record{address: at, value: bytes.Clone(value), expires: expiry(ttl)}
	t.lock()
	defer t.mu.Unlock()
	return t.admit(r)
}

func (t *table) swap(at address, old, next []byte, ttl time.Duration) (current []byte, swapped bool, err error) {
	if err := CheckRecord(next, ttl); next != nil && err != nil {
		return nil, false, err
	}
	t.lock()
	defer t.mu.Unlock()
	switch r := t.buckets[at.bucket][at.key]; {
	case r == nil && old != nil:
		return nil, false, nil
	case r != nil && (old == nil || !bytes.Equal(r.value, old)):
		return append([]byte{}, r.value...), false, nil
	case next == nil:
		t.remove(at)
		t.touch(at)
		return nil, true, nil
	}
	if err := t.admit(&record{address: at, value: bytes.Clone(next), expires: expiry(ttl)}); err != nil {
		return nil, false, err
	}
	return next, true, nil
}

// admit stores a record if the caps allow it.
func (t *table) admit(r *record) error {
	growth := r.size()
	switch old := t.buckets[r.bucket][r.key]; {
	case old != nil:
		growth -= old.size()
	case len(t.byExpiry) >= t.max.records:
		return fmt.Errorf("%w: at most %d entries", ErrFull, t.max.records)
	case len(t.buckets[r.bucket]) >= t.max.perBucket:
		return fmt.Errorf("%w: at most %d records in one bucket", ErrFull, t.max.perBucket)
	}
	if t.bytes+growth > t.max.bytes {
		return fmt.Errorf("%w: at most %d bytes of records", ErrFull, t.max.bytes)
	}
	t.insert(r)
	t.touch(r.address)
	return nil
}

func (t *table) get(at address) ([]byte, bool) {
	t.lock()
	defer t.mu.Unlock()
	if r := t.buckets[at.bucket][at.key]; r != nil {
		return append([]byte{}, r.value...), true
	}
	return nil, false
}

func (t *table) list(bucket string) map[string][]byte {
	t.lock()
	defer t.mu.Unlock()
	out := make(map[string][]byte, len(t.buckets[bucket]))
	for key, r := range t.buckets[bucket] {
		out[key] = append([]byte{}, r.value...)
	}
	return out
}

func (t *table) delete(at address) {
	t.lock()
	defer t.mu.Unlock()
	if t.remove(at) {
		t.touch(at)
	}
}

func (t *table) insert(r *record) {
	t.remove(r.address)
	if t.buckets[r.bucket] == nil {
		t.buckets[r.bucket] = map[string]*record{}
	}
	t.buckets[r.bucket][r.key] = r
	t.bytes += r.size()
	heap.Push(&t.byExpiry, r)
}

func (t *table) remove(at address) bool {
	r := t.buckets[at.bucket][at.key]
	if r == nil {
		return false
	}
	delete(t.buckets[at.bucket], at.key)
	if len(t.buckets[at.bucket]) == 0 {
		delete(t.buckets, at.bucket)
	}
	t.bytes -= r.size()
	heap.Remove(&t.byExpiry, r.place)
	return true
}

// maxUnsaved bounds the changes that are noted while the disk is stuck. From
// there on the whole table is saved instead.
const maxUnsaved = 50_000

func (t *table) touch(at address) {
	if t.unsaved != nil && len(t.unsaved) < maxUnsaved {
		t.unsaved[at] = struct{}{}
	}
}

// A savedRecord is a record as the journal holds it. Names are bytes, as they need not be text.
type savedRecord struct {
	Bucket  []byte `json:"bucket,omitempty"`
	Key     []byte `json:"key"`
	Value   []byte `json:"value,omitempty"`
	Expires int64  `json:"expires"` // Unix milliseconds; zero deletes
}

// collect returns the records that changed since the last call, or all of them.
// It reports false if it has lost track of the changes.
func (t *table) collect(all bool) (out []savedRecord, complete bool) {
	t.lock()
	defer t.mu.Unlock()
	defer clear(t.unsaved)
	save := func(r *record) {
		out = append(out, savedRecord{[]byte(r.bucket), []byte(r.key), r.value, r.expires})
	}
	if all {
		for _, r := range t.byExpiry {
			save(r)
		}
		return out, true
	}
	for at := range t.unsaved {
		r := t.buckets[at.bucket][at.key]
		if r == nil {
			r = &record{address: at}
		}
		save(r)
	}
	return out, len(t.unsaved) < maxUnsaved
}

// restore replays a saved record, before the store is in use.
func (t *table) restore(s savedRecord) {
	at := address{string(s.Bucket), string(s.Key)}
	t.remove(at)
	if s.Expires > time.Now().UnixMilli() {
		t.insert(&record{address: at, value: s.Value, expires: s.Expires})
	}
}

// expiryHeap keeps the record that expires first at index 0.
type expiryHeap []*record

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].expires < h[j].expires }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i, j
}

func (h *expiryHeap) Push(x any) {
	r, _ := x.(*record)
	r.place = len(*h)
	*h = append(*h, r)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return r
}
