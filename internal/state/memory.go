package state

import (
	"context"
	"crypto/sha256"
	"time"
)

const (
	maxCounters    = 250_000
	maxClaims      = 250_000
	maxRecords     = 250_000
	maxRecordBytes = 128 << 20
)

// Memory is the [Store] of a single process.
type Memory struct {
	meters  *meters
	claims  *table
	records *table
	disk    *disk // nil saves nothing
}

var _ Store = (*Memory)(nil)

// NewMemory returns a store that ends with the process. It runs no goroutine.
func NewMemory() *Memory {
	return &Memory{
		meters:  newMeters(maxCounters),
		claims:  newTable(caps{maxClaims, maxClaims, maxClaims * sha256.Size}),
		records: newTable(caps{MaxBucketRecords, maxRecords, maxRecordBytes}),
	}
}

// Charge implements [Store].
func (m *Memory) Charge(_ context.Context, counters []Counter) (Refusal, bool) {
	return m.meters.charge(counters)
}

// Used implements [Store].
func (m *Memory) Used(_ context.Context, key Key) (int64, error) {
	return m.meters.used(key), nil
}

// Claim implements [Store]. Only a hash of key is kept, so its length costs nothing.
func (m *Memory) Claim(_ context.Context, key string, ttl time.Duration) (bool, error) {
	sum := sha256.Sum256([]byte(key))
	at := address{key: string(sum[:])}
	_, first, err := m.claims.swap(at, nil, []byte{}, ttl)
	if first && m.disk != nil {
		if err := m.disk.save(); err != nil {
			m.claims.delete(at) // the caller is refused, and may try again
			return false, err
		}
	}
	return first, err
}

// Put implements [Store].
func (m *Memory) Put(_ context.Context, bucket, key string, value []byte, ttl time.Duration) error {
	return m.records.put(address{bucket, key}, value, ttl)
}

// Swap implements [Store].
func (m *Memory) Swap(_ context.Context, bucket, key string, old, next []byte, ttl time.Duration) ([]byte, bool, error) {
	return m.records.swap(address{bucket, key}, old, next, ttl)
}

// Get implements [Store].
func (m *Memory) Get(_ context.Context, bucket, key string) ([]byte, bool, error) {
	value, ok := m.records.get(address{bucket, key})
	return value, ok, nil
}

// List implements [Store].
func (m *Memory) List(_ context.Context, bucket string) (map[string][]byte, error) {
	return m.records.list(bucket), nil
}

// Delete implements [Store].
func (m *Memory) Delete(_ context.Context, bucket, key string) error {
	m.records.delete(address{bucket, key})
	return nil
}

// Close implements [Store].
func (m *Memory) Close() error {
	if m.disk == nil {
		return nil
	}
	return m.disk.close()
}
