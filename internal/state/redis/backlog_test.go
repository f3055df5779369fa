package redis

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/foldmcp/fold/internal/state"
)

// Redis is played by its marker and a total here, so that a gateway can die between any two steps.
func TestADebtIsPaidOnceWhereverAGatewayDies(t *testing.T) {
	folders, runs := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		var s *Store
		restart := func() {
			if s != nil {
				_ = s.backlog.close()
			}
			s = newStore(t.Context(), &target{prefix: fmt.Sprint(runs)}, nil, slog.New(slog.DiscardHandler), func() time.Time { return time.Unix(1e9, 0) })
			var err error
			if s.backlog, err = s.openBacklog(folders); err != nil {
				t.Fatal(err)
			}
		}
		restart()
		defer func() { _ = s.backlog.close() }()

		var fence, landed, charged, total int64
		reconcile := func() {
			fence = max(fence, s.ledger.nextFence())
			s.ledger.reconcile(doubles(appendDoubles(nil, fence, landed, 0)))
		}
		budget := state.Counter{Key: state.Key{Scope: "test", Period: state.Month}, Limit: 99}
		for _, fate := range rapid.SliceOfN(rapid.IntRange(0, 5), 1, 4).Draw(t, "fates") {
			s.Charge(t.Context(), []state.Counter{budget})
			charged++
			reconcile()
			meters := s.ledger.debts(s.clock.now())
			_, paid := s.ledger.statement(meters)
			seq := s.ledger.number(&doubt{Paid: paid})
			if err := s.backlog.save(); err != nil {
				t.Fatal(err)
			}
			lands, answered, dies := fate/2 > 0, fate/2 > 1, fate%2 > 0
			if lands {
				fence, landed = seq, seq
				for _, n := range paid[0].Counts {
					total += n
				}
			}
			if answered {
				s.ledger.confirm(meters, []string{""})
			}
			if dies {
				restart()
			}
		}
		reconcile()
		if owed, _ := s.Used(t.Context(), budget.Key); total+owed != charged {
			t.Fatalf("of %d charges, %d are paid and %d owed", charged, total, owed)
		}
	})
}
