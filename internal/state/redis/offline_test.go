package redis

import (
	"errors"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/foldmcp/fold/internal/state"
)

func TestNoMinuteOfAnOutageHoldsMoreThanTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit, l := rapid.IntRange(1, 8).Draw(t, "limit"), newLedger()
		var now int64
		var passed []int64
		for _, gap := range rapid.SliceOfN(rapid.OneOf(rapid.Int64Range(0, 1500), rapid.Int64Range(0, 70_000)), 20, 100).Draw(t, "gaps") {
			now += gap
			age := int64(1e9) // of the charge that has to leave before another may pass
			if len(passed) >= limit {
				age = now - passed[len(passed)-limit]
			}
			c := &charge{meters: []meter{{"rate", state.Minute}}, limits: []int64{int64(limit)}}
			if l.decide(c, now); c.ok && age < 60_000 || !c.ok && age >= 61_000 {
				t.Fatalf("passed = %v when the oldest charge is %d ms old", c.ok, age)
			}
			if c.ok {
				passed = append(passed, now)
			}
		}
		if debts := l.debts(now + 61_000); len(debts) > 0 {
			t.Fatalf("still owed: %v", debts)
		}
	})
}

func TestRecordsOfAnOutageAreCappedAndExpire(t *testing.T) {
	var p pending
	for i := range maxPending {
		if err := p.put(address{fmt.Sprint(i % 20), fmt.Sprint(i)}, []byte("v"), 5000+int64(i%2), 0); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.put(address{"new", "k"}, []byte("v"), 5000, 4000); !errors.Is(err, state.ErrFull) {
		t.Fatalf("past the cap: %v", err)
	}
	if err := p.put(address{"new", "k"}, []byte("v"), 5000, 5000); err != nil || len(p.list("7", 5000)) != maxPending/20 || len(p.list("8", 5000)) != 0 {
		t.Fatalf("after expiry: %v, with %d records left", err, p.count)
	}
}
