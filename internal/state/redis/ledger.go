package redis

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/foldmcp/fold/internal/state"
)

const (
	maxKnown = 100_000 // rate limits, and as many budgets
	maxOwed  = 250_000 // counters charged in one outage
)

// A meter is the key of a counter in Redis.
type meter struct {
	name   string
	period state.Period
}

// leaves returns when a charge made at now stops counting. For a rate limit
// that is rounded up, so that the charges of one second share a slot.
func (m meter) leaves(now int64) int64 {
	if m.period == state.Minute {
		return (now+60_000)/1000*1000 + 999
	}
	return m.period.End(time.UnixMilli(now)).UnixMilli()
}

// doubles is a value of batch.lua's.
type doubles string

const (
	counterHead = 3 // total, born, restored
	markerHead  = 3 // fence, landed, time
)

func (d doubles) len() int { return len(d) / 8 }

func (d doubles) at(i int) int64 {
	if i >= d.len() {
		return 0
	}
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(d[8*i : 8*i+8]))))
}

func appendDoubles(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
	}
	return dst
}

type slot struct{ leaves, count int64 }

// A ledger is this instance's view of the counters: what Redis last said, and
// what has been charged since without it.
type ledger struct {
	mu sync.Mutex
	// Apart, so that a crowd of callers cannot push out a budget.
	rates, budgets *simplelru.LRU[meter, doubles]
	owed           map[meter]*debt
}

type debt struct {
	counts  map[int64]int64 // by the time at which they leave
	restore bool            // Redis may have lost the known count
}

func newLedger() *ledger {
	rates, _ := simplelru.NewLRU[meter, doubles](maxKnown, nil) // fails only for a size below one
	budgets, _ := simplelru.NewLRU[meter, doubles](maxKnown, nil)
	return &ledger{rates: rates, budgets: budgets, owed: map[meter]*debt{}}
}

func (l *ledger) known(m meter) *simplelru.LRU[meter, doubles] {
	if m.period == state.Minute {
		return l.rates
	}
	return l.budgets
}

func (l *ledger) learn(meters []meter, values []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, m := range meters {
		if values[i] == "" {
			l.known(m).Remove(m)
		} else {
			l.known(m).Add(m, doubles(values[i]))
		}
	}
}

// live appends the slots that count at now to dst. The caller holds l.mu.
func (l *ledger) live(dst []slot, m meter, now int64) (slots []slot, total int64) {
	add := func(leaves, count int64) {
		if leaves > now {
			dst, total = append(dst, slot{leaves, count}), total+count
		}
	}
	value, _ := l.known(m).Peek(m)
	for i := counterHead; i < value.len(); i += 2 {
		add(value.at(i), value.at(i+1))
	}
	if d := l.owed[m]; d != nil {
		for leaves, count := range d.counts {
			add(leaves, count)
		}
	}
	return dst, total
}

func (l *ledger) used(m meter, now int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, total := l.live(nil, m, now)
	return total
}

// wait returns how long it is until m is below limit, and zero if it is now.
func (l *ledger) wait(m meter, limit, now int64) time.Duration {
	var room [128]slot
	slots, total := l.live(room[:0], m, now)
	if total < limit {
		return 0
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.leaves, b.leaves) })
	for _, s := range slots {
		if total -= s.count; total < limit {
			return time.Duration(s.leaves-now) * time.Millisecond
		}
	}
	t := time.UnixMilli(now)
	return m.period.End(t).Sub(t)
}

// refusal has no RetryAfter if no counter is at its limit. The caller holds l.mu.
func (l *ledger) refusal(c *charge, now int64) (r state.Refusal) {
	for i, m := range c.meters {
		if wait := l.wait(m, c.limits[i], now); wait > r.RetryAfter {
			r = state.Refusal{Index: i, RetryAfter: wait}
		}
	}
	return r
}

// explain says why Redis refused a charge, from the counts that came with the verdict.
func (l *ledger) explain(c *charge, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.refusal = l.refusal(c, now)
}

// decide charges without Redis.
func (l *ledger) decide(c *charge, now int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.refusal = l.refusal(c, now); c.refusal.RetryAfter > 0 {
		return
	}
	for i, m := range c.meters {
		if len(l.owed) >= maxOwed && l.owed[m] == nil {
			c.refusal = state.Refusal{Index: i, RetryAfter: time.Minute}
			return
		}
	}
	for _, m := range c.meters {
		l.owe(m, m.leaves(now), 1)
	}
	c.ok = true
}

func (l *ledger) debt(m meter) *debt {
	if l.owed[m] == nil {
		l.owed[m] = &debt{counts: map[int64]int64{}}
	}
	return l.owed[m]
}

func (l *ledger) owe(m meter, leaves, count int64) {
	d := l.debt(m)
	if d.counts[leaves] += count; d.counts[leaves] == 0 {
		delete(d.counts, leaves)
	}
}

// takeBack undoes the charges of a batch that Redis passed when nobody was waiting.
func (l *ledger) takeBack(charges []*charge, marker doubles) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, c := range charges {
		if passed(marker, i) {
			for _, m := range c.meters {
				l.owe(m, m.leaves(marker.at(2)), -1)
			}
		}
	}
}

func passed(marker doubles, i int) bool { return marker[8*markerHead+i] == '1' }

// restoreBudgets makes the next settlement carry every known budget.
func (l *ledger) restoreBudgets() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.budgets.Keys() {
		l.debt(m).restore = true
	}
}

// debts drops what no longer counts, and returns the meters that Redis has yet to hear of.
func (l *ledger) debts(now int64) []meter {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.owed, func(_ meter, d *debt) bool {
		maps.DeleteFunc(d.counts, func(leaves, _ int64) bool { return leaves <= now })
		return len(d.counts) == 0 && !d.restore
	})
	return slices.Collect(maps.Keys(l.owed))
}

// statement returns a batch for settle.lua, and what to call once it has landed.
func (l *ledger) statement(meters []meter) (batch []byte, landed func(doubles)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := make([]map[int64]int64, len(meters))
	for i, m := range meters {
		d := l.debt(m)
		var known doubles
		if d.restore {
			known, _ = l.budgets.Peek(m)
		}
		sent[i] = maps.Clone(d.counts)
		batch = appendDoubles(batch, known.at(1), known.at(counterHead), known.at(counterHead+1), int64(len(d.counts)))
		for leaves, count := range d.counts {
			batch = appendDoubles(batch, leaves, count)
		}
	}
	return batch, func(doubles) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i, m := range meters {
			l.debt(m).restore = false
			for leaves, count := range sent[i] {
				l.owe(m, leaves, -count)
			}
		}
	}
}
