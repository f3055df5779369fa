package state

import (
	"maps"
	"sync"
	"time"
)

// A meter is the count behind one Counter: a window for a rate limit, and a
// total for a budget.
type meter struct {
	key     Key
	window  window
	spent   int64
	end     time.Time // of the period in which spent was spent
	unsaved bool
}

// meters are all the counts. One lock makes a charge to several atomic.
type meters struct {
	mu      sync.Mutex
	start   time.Time
	max     int // of active rate limits, and of budgets
	budgets map[Key]*meter
	// Every minute active becomes idle and idle is dropped, so that forgetting
	// any number of rate limits holds up no caller.
	active, idle map[Key]*meter
	nextTurn     time.Duration
	saving       bool // whether a journal collects unsaved
	unsaved      []*meter
}

func newMeters(limit int) *meters {
	return &meters{
		start: time.Now(), max: limit, nextTurn: time.Minute,
		budgets: map[Key]*meter{}, active: map[Key]*meter{},
	}
}

func (ms *meters) charge(counters []Counter) (Refusal, bool) {
	var room [8]*meter
	found := room[:0]
	refusal, ok := Refusal{}, true

	ms.mu.Lock()
	defer ms.mu.Unlock()
	now, elapsed := ms.tick()
	for i := range counters {
		c := &counters[i]
		m := ms.find(&c.Key)
		found = append(found, m)
		var wait time.Duration
		switch {
		case m == nil && c.Limit <= 0:
			wait = c.Period.End(now).Sub(now)
		case m == nil && len(ms.home(c.Period)) >= ms.max:
			wait = ms.nextTurn - elapsed
		case m == nil || m.used(now, elapsed) < c.Limit:
			continue
		case c.Period == Minute:
			wait = m.window.wait(elapsed, c.Limit)
		default:
			// Set anew, lest a clock that once ran ahead lock the budget until then.
			m.end = c.Period.End(now).Round(0)
			wait = m.end.Sub(now)
		}
		if ok || wait > refusal.RetryAfter {
			refusal, ok = Refusal{Index: i, RetryAfter: wait}, false
		}
	}
	if !ok {
		return refusal, false
	}
	for i, m := range found {
		if m == nil {
			m = &meter{key: counters[i].Key}
			ms.home(m.key.Period)[m.key] = m
		}
		ms.add(m, now, elapsed)
	}
	return Refusal{}, true
}

func (ms *meters) used(key Key) int64 {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	now, elapsed := ms.tick()
	if m := ms.find(&key); m != nil {
		return m.used(now, elapsed)
	}
	return 0
}

func (m *meter) used(now time.Time, elapsed time.Duration) int64 {
	if m.key.Period == Minute {
		return m.window.used(elapsed)
	}
	if !now.Before(m.end) {
		m.spent = 0
	}
	return m.spent
}

func (ms *meters) add(m *meter, now time.Time, elapsed time.Duration) {
	if m.key.Period == Minute {
		m.window.add(elapsed)
		return
	}
	if m.spent == 0 {
		m.end = m.key.Period.End(now).Round(0)
	}
	m.spent++
	if ms.saving && !m.unsaved {
		m.unsaved = true
		ms.unsaved = append(ms.unsaved, m)
	}
}

func (ms *meters) home(p Period) map[Key]*meter {
	if p == Minute {
		return ms.active
	}
	return ms.budgets
}

func (ms *meters) find(key *Key) *meter {
	m := ms.home(key.Period)[*key]
	if m == nil {
		if m = ms.idle[*key]; m != nil {
			ms.active[*key] = m
		}
	}
	return m
}

// tick reads the calendar and the monotonic clock, and once a minute drops the
// meters that count nothing.
func (ms *meters) tick() (now time.Time, elapsed time.Duration) {
	now = time.Now()
	elapsed = now.Sub(ms.start)
	if elapsed >= ms.nextTurn {
		ms.active, ms.idle = map[Key]*meter{}, ms.active
		if elapsed >= ms.nextTurn+time.Minute {
			ms.idle = nil
		}
		ms.nextTurn = elapsed + time.Minute
		maps.DeleteFunc(ms.budgets, func(_ Key, m *meter) bool { return !now.Before(m.end) })
	}
	return now, elapsed
}

// A savedBudget is a budget's count as the journal holds it.
type savedBudget struct {
	Scope  string `json:"scope"`
	ID     string `json:"id"`
	Period Period `json:"period"`
	Spent  int64  `json:"spent"`
	End    int64  `json:"end"` // Unix milliseconds
}

// collect returns the budgets that changed since the last call, or all of them.
func (ms *meters) collect(all bool) []savedBudget {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	var out []savedBudget
	save := func(m *meter) {
		out = append(out, savedBudget{m.key.Scope, m.key.ID, m.key.Period, m.spent, m.end.UnixMilli()})
	}
	for _, m := range ms.unsaved {
		m.unsaved = false
		if !all {
			save(m)
		}
	}
	ms.unsaved = ms.unsaved[:0]
	if all {
		for _, m := range ms.budgets {
			save(m)
		}
	}
	return out
}

// restore replays a saved count, before the store is in use.
func (ms *meters) restore(b savedBudget) {
	key := Key{b.Scope, b.ID, b.Period}
	delete(ms.budgets, key)
	if end := time.UnixMilli(b.End); time.Now().Before(end) {
		ms.budgets[key] = &meter{key: key, spent: b.Spent, end: end}
	}
}
